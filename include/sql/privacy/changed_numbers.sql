-- The scopes with a number that has become some patient's, or is no longer.
SELECT DISTINCT scope FROM {table} AS n
WHERE needle = ANY (ARRAY(SELECT needle FROM {table} WHERE is_marked UNION ALL {erased} UNION ALL {remarked}))
  AND is_marked <> {is_marked}
