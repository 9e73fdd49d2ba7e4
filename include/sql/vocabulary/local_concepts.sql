-- Writes detl.local_concept into the vocabulary, in an order that the CDM's foreign keys allow.
WITH added AS (
    INSERT INTO {cdm}.vocabulary (vocabulary_id, vocabulary_name, vocabulary_reference, vocabulary_concept_id)
    SELECT id, id, 'Local concepts', 0
    FROM (SELECT vocabulary_id FROM detl.local_concept EXCEPT SELECT vocabulary_id FROM {cdm}.vocabulary) AS new (id)
    RETURNING vocabulary_id
)
INSERT INTO detl.local_name SELECT 'vocabulary', vocabulary_id FROM added ON CONFLICT DO NOTHING;

WITH added AS (
    INSERT INTO {cdm}.concept_class (concept_class_id, concept_class_name, concept_class_concept_id)
    SELECT id, id, 0
    FROM (SELECT concept_class_id FROM detl.local_concept
          EXCEPT SELECT concept_class_id FROM {cdm}.concept_class) AS new (id)
    RETURNING concept_class_id
)
INSERT INTO detl.local_name SELECT 'concept_class', concept_class_id FROM added ON CONFLICT DO NOTHING;

UPDATE {cdm}.concept AS c SET ({columns}) = ({own}) FROM detl.local_concept AS own WHERE own.concept_id = c.concept_id;

INSERT INTO {cdm}.concept ({columns})
SELECT {own} FROM detl.local_concept AS own
WHERE NOT EXISTS (SELECT FROM {cdm}.concept AS c WHERE c.concept_id = own.concept_id);

DELETE FROM {cdm}.concept_relationship
WHERE concept_id_1 IN (SELECT concept_id FROM detl.local_concept) AND concept_id_2 = concept_id_1
  AND relationship_id IN ('Maps to', 'Mapped from');

INSERT INTO {cdm}.concept_relationship (concept_id_1, concept_id_2, relationship_id, valid_start_date, valid_end_date)
SELECT concept_id, concept_id, unnest(ARRAY['Maps to', 'Mapped from']), valid_start_date, valid_end_date
FROM detl.local_concept WHERE standard_concept = 'S';

DELETE FROM {cdm}.concept_ancestor
WHERE ancestor_concept_id IN (SELECT concept_id FROM detl.local_concept) AND descendant_concept_id = ancestor_concept_id;

INSERT INTO {cdm}.concept_ancestor
    (ancestor_concept_id, descendant_concept_id, min_levels_of_separation, max_levels_of_separation)
SELECT concept_id, concept_id, 0, 0 FROM detl.local_concept WHERE standard_concept IS NOT NULL;
