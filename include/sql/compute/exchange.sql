-- Replaces the rows of some records in a work table, and notes the keys whose rows differ. Gives the change in its census.
-- The step that the rule's own text can see has a name that no table has.
WITH "come$" AS (
    INSERT INTO {work} AS w {select}
    RETURNING {exchanged}
), dropped AS (
    {dropped}
), gone AS (
    DELETE FROM {work} AS w WHERE {among} RETURNING {exchanged}
), signed AS (
    SELECT *, 1 AS sign FROM "come$" UNION ALL SELECT *, 1 FROM dropped UNION ALL SELECT *, -1 FROM gone
), noted AS (
    INSERT INTO {touched} SELECT _key, _record, sum(sign) FROM signed GROUP BY _key, _record, digest HAVING sum(sign) <> 0
    RETURNING _key
)
SELECT EXISTS (TABLE noted) AS differs, coalesce(sum(sign), 0) AS rows, coalesce(sum(sign) FILTER (WHERE _kept), 0) AS kept,
       count(DISTINCT _record) FILTER (WHERE _kept AND _record <> 0 AND sign > 0)
       - count(DISTINCT _record) FILTER (WHERE _kept AND _record <> 0 AND sign < 0) AS records
FROM signed
