-- The columns of the tables `c` that meet a condition.
SELECT c.relname AS table, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type, a.attnotnull AS required,
       a.atthasdef OR a.attidentity <> '' AS has_default,
       a.atttypid IN ('integer'::regtype, 'bigint'::regtype)
           AND ARRAY[a.attnum] = (SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS is_key
FROM pg_class c
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE {among} AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
ORDER BY c.relname, a.attnum
