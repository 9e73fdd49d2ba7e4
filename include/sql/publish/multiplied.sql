-- A row for each standard concept and value of a code. The concepts are numbered first, with the first value.
-- `_named` takes the main concept's place.
SELECT r.*, r._link AS _n, {named} AS _named, r._values[1] AS _value, false AS _is_further_value
FROM {rows} AS r
UNION ALL
SELECT r.*, (c.n + (v.n - 1) * (1 + coalesce(cardinality(r._more_concepts), 0)))::integer, c.id, v.id, v.n > 1
FROM {rows} AS r,
     unnest({named} || r._more_concepts::bigint[]) WITH ORDINALITY AS c (id, n),
     unnest(coalesce(r._values, '{{NULL}}')) WITH ORDINALITY AS v (id, n)
WHERE {may_have_more} AND (r._more_concepts IS NOT NULL OR r._values IS NOT NULL AND r._values[2] IS NOT NULL)  -- as the planner can estimate it
  AND r._outcome IS NULL AND (c.n, v.n) <> (1, 1)
