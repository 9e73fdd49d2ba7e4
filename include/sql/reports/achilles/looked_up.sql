-- The counts by providers, care sites and locations. The tally holds their ids, so that a change to one touches no person.
WITH everyone AS (SELECT sum(n)::bigint AS persons FROM {tally} WHERE analysis_id = 1),
by_id AS (
    SELECT analysis_id, strata[1]::bigint AS id, strata[2] AS concept, n FROM {tally}
    WHERE analysis_id IN (209, 303, 1200, 1201) OR (analysis_id IN (1100, 1102) AND n > {small})
),
located AS (
    SELECT analysis_id, left(zip, 3) AS zip, state, location_id, n
    FROM by_id JOIN {cdm}.location ON location_id = id WHERE analysis_id IN (1100, 1102)
)
SELECT 0, ARRAY[coalesce(min(cdm_source_name), {source_name}), '1.7.2', min(cdm_release_date)::text], (TABLE everyone)
FROM {cdm}.cdm_source
UNION ALL
SELECT 209, NULL, sum(n) FROM by_id
WHERE analysis_id = 209 AND NOT EXISTS (SELECT FROM {cdm}.care_site WHERE care_site_id = id)
UNION ALL
SELECT 303, ARRAY[specialty_concept_id::text, concept], sum(n)
FROM by_id JOIN {cdm}.provider ON provider_id = id WHERE analysis_id = 303 GROUP BY 2
UNION ALL
SELECT analysis_id, ARRAY[zip, location_id::text], n FROM located WHERE zip IS NOT NULL
UNION ALL
SELECT analysis_id + 1, ARRAY[state::text, location_id::text], n FROM located WHERE state IS NOT NULL
UNION ALL
SELECT analysis_id, ARRAY[place_of_service_concept_id::text], sum(n)
FROM by_id JOIN {cdm}.care_site ON care_site_id = id
WHERE analysis_id IN (1200, 1201) AND place_of_service_concept_id IS NOT NULL GROUP BY 1, 2
UNION ALL
SELECT 2004, ARRAY[wanted::bit(7)::text, (1.0 * sum(n)::bigint / (TABLE everyone))::text], sum(n)
FROM generate_series(1, 127) AS wanted JOIN {tally} ON analysis_id = 2004 AND value::integer & wanted = wanted
GROUP BY wanted
