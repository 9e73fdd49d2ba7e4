-- The patients who share an uncrowded key with some others. Each lateral query is a look-up, whatever the statistics say.
SELECT one.own_id, other.own_id AS other_id, bool_or(one.kind = 'x') AS is_exact
FROM unnest(%s::bigint[]) AS asked (id),
     LATERAL (SELECT * FROM {keys} WHERE own_id = id AND kind IN ('x', 'p') OFFSET 0) AS one,
     LATERAL (SELECT key FROM {counts} WHERE key = one.key AND holders BETWEEN 2 AND {crowd} OFFSET 0) AS open,
     LATERAL (SELECT * FROM {keys} WHERE key = open.key OFFSET 0) AS other
WHERE other.own_id <> one.own_id AND (one.kind = 'x' OR other.partner <> one.partner)
GROUP BY 1, 2
