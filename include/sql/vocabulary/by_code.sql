-- The standard concepts that a code leads to in any vocabulary, and the share of a name's words that its own has.
SELECT code._concept AS concept_id,
       (SELECT avg((word = ANY(detl.words(own.concept_name)))::integer) FROM unnest(detl.words(%(text)s)) AS word)::float
           AS likeness
FROM detl.code
JOIN {cdm}.concept AS own ON own.concept_id = code._source_concept
WHERE code._code = ANY(%(codes)s) AND code._rank = 1 AND code._concept IS NOT NULL
