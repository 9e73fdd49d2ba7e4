-- The keys and indexes of some tables, and the foreign keys that point to them, in the order to create them in.
WITH tables AS (SELECT unnest(%s::regclass[]) AS oid)
SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname) AS to_drop,
       format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', conrelid::regclass, conname, pg_get_constraintdef(oid))
           AS to_create,
       contype = 'f' AS last
FROM pg_constraint
WHERE contype IN ('p', 'u', 'f') AND conparentid = 0 AND (conrelid IN (TABLE tables) OR confrelid IN (TABLE tables))
UNION ALL
SELECT format('DROP INDEX %%s', indexrelid::regclass), pg_get_indexdef(indexrelid), false
FROM pg_index
WHERE indrelid IN (TABLE tables)
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype IN ('p', 'u', 'x'))
ORDER BY last
