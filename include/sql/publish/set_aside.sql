INSERT INTO {table} (scope, rule, _key, occurrence, n, record, line, is_beaten, outcome, reason)
SELECT {scope}, {rule}, _key, _occurrence, _n, _record, _line, coalesce(_own_outcome <> 'filtered', false),
       CASE WHEN _reason = _waiting THEN 'waiting' WHEN _reason IS NOT NULL THEN 'rejected' ELSE _outcome END,
       coalesce(_reason, CASE WHEN _outcome = 'filtered' THEN {opted_out} END)
FROM pg_temp.resolved AS r
WHERE NOT _loads
