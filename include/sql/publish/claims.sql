SELECT r._key AS name, r._occurrence AS occurrence, r._key, {id}::bigint AS id, ({targets})[r._table + 1] AS target
FROM pg_temp.resolved AS r
WHERE r._loads AND r._n = 1
UNION ALL
SELECT other, r._occurrence, r._key, {id}::bigint, ({targets})[r._table + 1]
FROM pg_temp.resolved AS r, unnest(r._keys) AS other
WHERE r._loads AND r._n = 1 AND r._keys IS NOT NULL AND other <> r._key
