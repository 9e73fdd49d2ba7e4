-- The table that each event goes to. One without values, such as condition_occurrence, takes a row only if it has no
-- value or one that affirms it. Otherwise it is an observation, which cannot have the other domain's concept.
SELECT CASE WHEN _is_denied THEN {otherwise} ELSE _home END AS _table,
       CASE WHEN _is_denied THEN 0 ELSE _named END AS _concept, r.*
FROM (
    SELECT r.*, NOT CASE
        WHEN _home IN ({with_values}) THEN true
        WHEN r._lacks ~ {is_disputed} THEN false
        WHEN coalesce(_answer, {value_concept}) IN (4188539, 45877994, 4181412, 45879438, 9191, 45884084, 4126681, 45877985) THEN true
        WHEN ARRAY[
            CASE WHEN coalesce(_answer, {value_concept}) <> 0 THEN (
                SELECT lower(concept_code COLLATE "C") FROM {concept}
                WHERE concept_id = coalesce(_answer, {value_concept}) AND vocabulary_id IN ('SNOMED', 'LOINC')
            ) END,
            CASE WHEN _answer IS NULL THEN lower(btrim({text}) COLLATE "C") END
        ] && ARRAY[
            'yes', 'y', 'ja', 'j', 'true', 'present', 'positive', 'positiv', 'pos', 'detected', 'det', 'confirmed', 'done',
            'mild', 'moderate', 'severe',
            -- The same in SNOMED CT and LOINC
            '373066001', '52101004', '410515003', '10828004', '260373001', '410605003', '385658003', '398166005',
            '255604002', '6736007', '24484000',
            'la33-6', 'la9633-4', 'la6576-8', 'la11882-0', 'la6752-5', 'la6751-7', 'la6750-9'
        ] THEN true
        WHEN coalesce(_answer, {value_concept}) <> 0 THEN false
        WHEN {number} IS NOT NULL THEN {number} > 0 AND coalesce({operator} NOT IN (4171756, 4171754), true)
        ELSE coalesce({text}, '') = ''
    END AS _is_denied
    FROM (
        SELECT CASE lower(coalesce(c.domain_id, r.domain_id) COLLATE "C") {cases} ELSE {otherwise} END AS _home,
               -- A code's own value may also be what it is about, such as a drug, or belong to another of its concepts.
               CASE WHEN r._value IS NOT NULL AND r._more_concepts IS NULL THEN (
                   SELECT concept_id FROM {concept}
                   WHERE concept_id = r._value AND (domain_id = 'Meas Value' OR concept_id >= 2000000000)
               ) END AS _answer, r.*
        FROM {rows} AS r
        LEFT JOIN {concept} AS c ON c.concept_id = ANY (ARRAY[r._named]) AND c.concept_id <> 0  -- by index, and never by hashing all
        OFFSET 0
    ) AS r
) AS r
WHERE _n = 1 OR _home IN ({with_values}) OR NOT (_is_further_value OR _is_denied)
