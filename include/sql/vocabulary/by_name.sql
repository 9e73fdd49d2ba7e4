-- The standard concepts whose names share most with a text. Rare words count more, and unknown ones like rare ones.
-- Candidates are the shortest names that hold the text's rarest word, its two rarest, and so on; and those that
-- hold the next two without the rarest. The index yields the names as they are stored, so the shortest come first.
WITH asked AS (
    SELECT word, weight IS NOT NULL AS is_known,
           coalesce(weight, (SELECT weight FROM detl.concept_word WHERE word = '')) AS weight
    FROM (SELECT DISTINCT unnest(detl.words(%(text)s)) COLLATE "C" AS word) AS words
    LEFT JOIN detl.concept_word USING (word)
), rarest AS (
    SELECT array_agg(word ORDER BY weight DESC, word) AS words FROM asked WHERE is_known
), tries AS (
    SELECT DISTINCT words[first:last] AS words
    FROM rarest, (VALUES (1, 1), (1, 2), (1, 3), (1, 4), (1, 6), (1, 20), (2, 2), (2, 3), (2, 20)) AS span (first, last)
    WHERE first <= cardinality(words)
), candidates AS (
    SELECT DISTINCT term.concept_id, term.keys
    FROM tries, LATERAL (
        SELECT * FROM detl.concept_term WHERE keys @> (tries.words || %(keys)s::text[]) LIMIT 30
    ) AS term
), shares AS (
    SELECT concept_id, weight / (SELECT sum(weight) FROM asked) AS of_text,
           count::float / (SELECT count(DISTINCT key) - 1 FROM unnest(keys) AS key) AS of_name
    FROM candidates, LATERAL (SELECT sum(weight) AS weight, count(*) FROM asked WHERE word = ANY(keys)) AS shared
)
SELECT concept_id, max(2 * of_text * of_name / (of_text + of_name)) AS score, max(of_text)::float AS share FROM shares GROUP BY concept_id
