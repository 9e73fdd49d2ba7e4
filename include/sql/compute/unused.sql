-- The PRIMARY records that give a rule no row.
SELECT DISTINCT _record FROM {primary} AS p
WHERE {among} AND _record <> 0 AND NOT EXISTS (SELECT FROM {work} AS w WHERE w._record = p._record AND w._kept)
