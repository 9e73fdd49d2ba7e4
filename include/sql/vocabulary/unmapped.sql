-- The one place where a partner's codes and their names leave the database. A code gets its most frequent name.
WITH shown AS (
    SELECT id, coalesce(vocabulary, '') AS vocabulary, code, nullif(left(btrim(name), 255), '') AS name
    FROM pg_temp.coded
)
SELECT vocabulary, code, target, concept_column, is_event, count(*) AS rows,
       mode() WITHIN GROUP (ORDER BY name COLLATE "C") AS name
FROM shown
JOIN pg_temp.zeros USING (id)
GROUP BY vocabulary, code, target, concept_column, is_event
ORDER BY code COLLATE "C", target COLLATE "C", concept_column COLLATE "C"
