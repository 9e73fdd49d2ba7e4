INSERT INTO {table} (scope, rule, _key, occurrence, n, record, line, is_beaten, outcome, reason)
SELECT {scope}, {rule}, _key, _occurrence, _n, _record, _line, _own_outcome IS NOT NULL,
       CASE WHEN _reason = _waiting THEN 'waiting' WHEN _reason IS NOT NULL THEN 'rejected' ELSE _outcome END, _reason
FROM pg_temp.resolved AS r
WHERE NOT _loads
