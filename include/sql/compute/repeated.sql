-- The keys that have several rows in a work table.
-- By sorting: a GROUP BY would hash, and with a group for each row that spills to disk.
-- OFFSET 0 keeps it from reading a whole table in the order of an index.
SELECT DISTINCT _key
FROM (
    SELECT _key, lag(_key) OVER (ORDER BY _key) AS before
    FROM (SELECT _key FROM {work} WHERE {among} AND _key <> {no_key} OFFSET 0) AS unsorted
) AS keys
WHERE _key = before
