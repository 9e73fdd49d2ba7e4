-- The one place where a partner's codes and their names leave the database. A code gets its most frequent name.
-- Text that the scan at publish would withhold counts as none.
WITH shown AS (
    SELECT id, coalesce(vocabulary, '') AS vocabulary, CASE WHEN NOT {shaped_code} THEN code END AS code,
           CASE WHEN NOT {shaped_name} THEN nullif(left(btrim(name), 255), '') END AS name
    FROM pg_temp.coded
)
SELECT vocabulary, code, target, concept_column, is_event, count(*) AS rows,
       mode() WITHIN GROUP (ORDER BY name COLLATE "C") AS name
FROM shown
JOIN pg_temp.zeros USING (id)
GROUP BY vocabulary, code, target, concept_column, is_event
ORDER BY code COLLATE "C", target COLLATE "C", concept_column COLLATE "C"
