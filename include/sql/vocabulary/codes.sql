-- Fills detl.code anew: each code of the vocabulary, the days on which it counts, and the concepts that it leads to.
TRUNCATE detl.code;
DROP INDEX IF EXISTS detl.code_lookup;

-- Where concepts share a code, the valid and then the latest one comes first, and keeps the days that they share.
INSERT INTO detl.code
WITH targets AS (
    SELECT concept_id_1 AS concept_id,
           array_agg(DISTINCT concept_id_2 ORDER BY concept_id_2) FILTER (WHERE relationship_id = 'Maps to') AS standard,
           array_agg(DISTINCT concept_id_2 ORDER BY concept_id_2) FILTER (WHERE relationship_id = 'Maps to value') AS value
    FROM {cdm}.concept_relationship
    WHERE relationship_id IN ('Maps to', 'Maps to value') AND coalesce(invalid_reason, '') = ''
      AND NOT EXISTS (  -- one partner's mapping is not another's
          SELECT FROM detl.shown_relationship WHERE (one, other, relationship) = (concept_id_1, concept_id_2, relationship_id)
      )
    GROUP BY concept_id_1
), codes AS (
    SELECT concept_id, vocabulary_id::text COLLATE "C", standard_concept, invalid_reason, valid_end_date,
           detl.plain_code(vocabulary_id, concept_code) COLLATE "C" AS code,
           daterange(valid_start_date, greatest(valid_start_date, valid_end_date), '[]') AS valid
    FROM {cdm}.concept
    WHERE concept_id <> 0 AND concept_id NOT IN (SELECT concept_id FROM detl.local_concept WHERE is_retired)
), ranked AS (
    SELECT concept_id, vocabulary_id, code, standard_concept, row_number() OVER same_code AS rank,
           CASE WHEN count(*) OVER (PARTITION BY code, vocabulary_id) = 1 THEN '{{(,)}}'
                ELSE multirange(valid) - coalesce(range_agg(valid) OVER same_code, '{{}}') END AS during
    FROM codes
    WHERE code <> 'OMOP generated'
    WINDOW same_code AS (
        PARTITION BY code, vocabulary_id
        ORDER BY coalesce(invalid_reason, '') <> '', valid_end_date DESC, concept_id
        ROWS BETWEEN 100 PRECEDING AND 1 PRECEDING
    )
)
SELECT ranked.vocabulary_id, code, rank, during, ranked.concept_id, target.id, nullif(standard[2:], '{{}}'),
       value[1], nullif(value[2:], '{{}}'), concept.domain_id, detl.breadth(concept.concept_class_id)
FROM ranked
LEFT JOIN targets USING (concept_id)
CROSS JOIN LATERAL (
    VALUES (coalesce(standard[1], CASE WHEN ranked.standard_concept = 'S' THEN ranked.concept_id END))
) AS target (id)
LEFT JOIN {cdm}.concept ON concept.concept_id = target.id;

-- A day on which no concept had the code goes to the nearest one.
WITH spans AS (
    SELECT ctid AS tid, _vocabulary, _code, unnest(_during) AS span FROM detl.code WHERE NOT lower_inf(_during)
), widened AS (
    SELECT tid, daterange(lag(upper(span)) OVER same_code + (lower(span) - lag(upper(span)) OVER same_code) / 2,
                          upper(span) + (lead(lower(span)) OVER same_code - upper(span)) / 2) AS span
    FROM spans
    WINDOW same_code AS (PARTITION BY _code, _vocabulary ORDER BY span)
)
UPDATE detl.code SET _during = whole.during
FROM (SELECT tid, range_agg(span) AS during FROM widened GROUP BY tid) AS whole
WHERE code.ctid = whole.tid;
