-- The ids for which a lookup no longer finds what it found, and those for which it now finds something.
SELECT coalesce(array_agg(id) FILTER (WHERE was.id IS NOT NULL), '{{}}') AS changed,
       coalesce(array_agg(id) FILTER (WHERE was.id IS NULL), '{{}}') AS new
FROM ({before}) AS was FULL JOIN ({after}) AS now USING (id)
WHERE was::text IS DISTINCT FROM now::text
