-- Of a schema's tables those that are large enough to gain from an index, the largest first, with the columns that have one.
SELECT relname, ARRAY(
    SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = c.oid AND indisvalid
)
FROM unnest(%s::text[]) AS name
JOIN pg_class AS c ON c.oid = to_regclass(format('%%I.%%I', %s::text, name)), pg_relation_size(c.oid) AS size
WHERE size > 32 * 8192
ORDER BY size DESC
