-- An author's query in the shape of a compiled cohort. A missing start becomes infinite, which is refused.
SELECT person_id, fails, CASE WHEN fails = '{{}}' THEN first END AS first,
       CASE WHEN fails = '{{}}' THEN coalesce(last, first) END AS last
FROM (
    SELECT q.{person} AS person_id, array_remove(ARRAY[{fails}]::integer[], NULL) AS fails,
           coalesce({start}::date, 'infinity') AS first, {end}::date AS last
    FROM (
{text}
    ) AS q
) AS rows
