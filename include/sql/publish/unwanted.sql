SELECT old.*, old._n > 1 OR staying._key IS NOT NULL AS _has_moved
FROM pg_temp.old
LEFT JOIN (SELECT DISTINCT _key, _occurrence FROM pg_temp.resolved WHERE _loads) AS staying USING (_key, _occurrence)
WHERE NOT EXISTS (
    SELECT FROM pg_temp.resolved AS r
    WHERE r._loads AND (r._key, r._occurrence, r._n, r._table) = (old._key, old._occurrence, old._n, old._table)
)
