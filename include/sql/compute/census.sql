-- A work table's rows, those that no WHERE row drops, and the records that give those.
SELECT count(*) AS rows, count(*) FILTER (WHERE _kept) AS kept,
       count(DISTINCT _record) FILTER (WHERE _kept AND _record <> 0) AS records
FROM {work}
