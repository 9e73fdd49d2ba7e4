-- A row is loaded if it has neither an _outcome nor a _reason. OFFSET 0 keeps each expression from being repeated.
WITH judged AS (
    SELECT r.*, CASE WHEN r._key = {no_key} THEN 'the PRIMARY key is NULL'
                     WHEN r._outcome IS NULL THEN coalesce(r._waiting, {fault}) END AS _reason
    FROM ({rows} OFFSET 0) AS r
    OFFSET 0
)
SELECT r.*, r._outcome IS NULL AND r._reason IS NULL AS _loads, old._key IS NOT NULL AS _exists,
       CASE WHEN r._outcome IS NULL AND r._reason IS NULL THEN coalesce(old._id, known._id, {new_id}) END AS _id
FROM judged AS r
LEFT JOIN pg_temp.old ON (old._key, old._occurrence, old._n, old._table) = (r._key, r._occurrence, r._n, r._table)
LEFT JOIN ({known}) AS known (_key, _occurrence, _n, _table, _id)
    ON (known._key, known._occurrence, known._n, known._table) = (r._key, r._occurrence, r._n, r._table)
