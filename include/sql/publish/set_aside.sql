INSERT INTO {table} (scope, rule, _key, n, record, line, outcome, reason)
SELECT {scope}, {rule}, _key, _n, _record, _line,
       CASE WHEN _reason = _waiting THEN 'waiting' WHEN _reason IS NOT NULL THEN 'rejected' ELSE _outcome END, _reason
FROM pg_temp.resolved AS r
WHERE NOT _loads
