-- Makes the vocabulary's tables show all partners' mappings. Rows that something else has put there are left alone.
SET LOCAL detl.is_showing_mappings = on;

WITH gone AS (DELETE FROM detl.shown_mapping RETURNING *)
DELETE FROM {cdm}.source_to_concept_map USING gone
WHERE (source_vocabulary_id, source_code, target_concept_id, valid_start_date, valid_end_date) = (vocabulary, code, target, first, last);

WITH gone AS (DELETE FROM detl.shown_relationship RETURNING *)
DELETE FROM {cdm}.concept_relationship USING gone WHERE (concept_id_1, concept_id_2, relationship_id) = (one, other, relationship);

-- A system's address is too long for the column, so its end stands for it, and the description has it whole.
WITH wanted AS (
    SELECT DISTINCT ON (1, 2, 3, 4, 5)
           CASE WHEN length(vocabulary) > 20 THEN left(md5(vocabulary), 4) || '~' || right(vocabulary, 15) ELSE vocabulary END AS vocabulary,
           code, target, first, last, coalesce(own.concept_id, 0) AS source, c.vocabulary_id,
           left(concat_ws(' in ', coalesce(own.concept_name, code), CASE WHEN length(vocabulary) > 20 THEN vocabulary END), 255) AS name
    FROM detl.mapping JOIN {cdm}.concept AS c ON c.concept_id = target LEFT JOIN {cdm}.concept AS own ON own.concept_id = nullif(source, 0)
    WHERE NOT is_value AND length(code) <= 50
    ORDER BY 1, 2, 3, 4, 5, 6, 8
), added AS (
    INSERT INTO {cdm}.source_to_concept_map (
        source_vocabulary_id, source_code, target_concept_id, valid_start_date, valid_end_date, source_concept_id,
        target_vocabulary_id, source_code_description
    )
    SELECT * FROM wanted WHERE NOT EXISTS (
        SELECT FROM {cdm}.source_to_concept_map WHERE (source_vocabulary_id, source_code, target_concept_id) = (vocabulary, code, target)
    )
    RETURNING source_vocabulary_id, source_code, target_concept_id, valid_start_date, valid_end_date
)
INSERT INTO detl.shown_mapping TABLE added;

WITH links AS (
    SELECT source, target, is_value, min(first) AS first, max(last) AS last
    FROM detl.mapping JOIN detl.local_concept AS own ON own.concept_id = source JOIN {cdm}.concept AS c ON c.concept_id = target
    WHERE target NOT IN (0, source) AND own.standard_concept IS DISTINCT FROM 'S' AND NOT is_retired
    GROUP BY 1, 2, 3
), added AS (
    INSERT INTO {cdm}.concept_relationship (concept_id_1, concept_id_2, relationship_id, valid_start_date, valid_end_date)
    SELECT one, other, relationship, first, last
    FROM links, LATERAL (VALUES
        (source, target, CASE WHEN is_value THEN 'Maps to value' ELSE 'Maps to' END),
        (target, source, CASE WHEN is_value THEN 'Value mapped from' ELSE 'Mapped from' END)
    ) AS ways (one, other, relationship)
    WHERE NOT EXISTS (
        SELECT FROM {cdm}.concept_relationship WHERE (concept_id_1, concept_id_2, relationship_id) = (one, other, relationship)
    )
    RETURNING concept_id_1, concept_id_2, relationship_id
)
INSERT INTO detl.shown_relationship TABLE added;

SET LOCAL detl.is_showing_mappings = off
