-- The local concepts whose id or code the vocabulary has, each with the concept that has it.
WITH wanted AS (
    SELECT * FROM unnest(%s::integer[], %s::text[], %s::text[]) AS wanted (id, vocabulary, code)
), clashes AS (
    SELECT id, concept_id FROM wanted JOIN {cdm}.concept ON concept_id = id
    UNION ALL
    SELECT id, concept_id FROM wanted JOIN {cdm}.concept ON (vocabulary_id, concept_code) = (vocabulary, code)
)
SELECT id, concept_id FROM clashes
WHERE concept_id NOT IN (SELECT concept_id FROM detl.local_concept)
ORDER BY id = concept_id, concept_id
