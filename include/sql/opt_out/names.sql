-- All keys of the patients that the list names: by one of their keys, or by the record number in fhir_identifier.
WITH patients AS (
    SELECT _key || {other_keys} AS names, {number} AS number FROM {work} WHERE {among}
), found AS (
    SELECT listed, names FROM patients, unnest(names) AS name JOIN pg_temp.listed ON listed = name
    UNION ALL
    SELECT listed, names FROM patients JOIN pg_temp.listed ON number = {listed_number}
)
INSERT INTO detl.opt_out AS o (partner, name, listed, by_file, is_known)
SELECT DISTINCT {partner}, name, listed, line IS NOT NULL, true
FROM found JOIN pg_temp.listed USING (listed), unnest(names || listed) AS name
ON CONFLICT (partner, name, listed) DO UPDATE SET is_known = true WHERE NOT o.is_known
