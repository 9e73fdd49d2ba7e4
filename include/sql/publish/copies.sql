-- The changed records of those keys for which only duplicates have come or gone. `twin` is a duplicate that stays.
-- A record had as many rows as it has now, less `more`. If fewer were duplicates, one of them won its key.
WITH changes AS MATERIALIZED (
    SELECT _key, _record, sum(_more) AS more FROM {touched} GROUP BY _key, _record
), duplicates AS NOT MATERIALIZED (
    SELECT _key, record AS _record FROM {set_aside} WHERE {duplicates} AND n = 1 AND record <> 0
), rows AS NOT MATERIALIZED (
    SELECT w._key, w._record, w._line, w._kept, {content} AS content, {delivery} AS delivery
    FROM {work} AS w LEFT JOIN {parts} ON part.id = w._record >> 32
), twins AS MATERIALIZED (
    SELECT k._key, twin._record AS twin, content, delivery
    FROM (SELECT DISTINCT _key FROM changes) AS k,
         LATERAL (SELECT _record FROM duplicates AS d WHERE d._key = k._key LIMIT 1) AS d,
         LATERAL (SELECT * FROM (SELECT * FROM rows WHERE _record = d._record OFFSET 0) AS r WHERE _key = k._key LIMIT 1) AS twin
), judged AS (
    SELECT _key, _record, now._line, twin, now.rows IS NOT NULL AS is_there,
           _record NOT IN (0, twin) AND coalesce(now.rows, 0) - more = coalesce(before.rows, 0)
           AND (now.rows IS NULL OR now.rows = 1 AND now._kept AND (now.content, now.delivery) = (twins.content, twins.delivery))
           AS is_copy
    FROM changes
    LEFT JOIN (
        SELECT _key, _record, count(*) AS rows FROM duplicates WHERE _record IN (SELECT _record FROM changes)
        GROUP BY _key, _record
    ) AS before USING (_key, _record)
    LEFT JOIN (
        SELECT _key, _record, count(*) AS rows, min(_line) AS _line, bool_and(_kept) AS _kept, min(content) AS content,
               min(delivery) AS delivery
        FROM rows WHERE _record IN (SELECT _record FROM changes) GROUP BY _key, _record
    ) AS now USING (_key, _record)
    JOIN twins USING (_key)
)
SELECT _key, _record, _line, twin, is_there
FROM (SELECT *, bool_and(is_copy IS TRUE) OVER (PARTITION BY _key) AS are_copies FROM judged) AS judged
WHERE are_copies
