INSERT INTO {table} (scope, rule, _key, occurrence, n, record, line, is_beaten, outcome, reason)
SELECT {scope}, {rule}, _key, _occurrence, row_number() OVER (PARTITION BY _key, _occurrence, reason ORDER BY _n),
       _record, _line, false, 'withheld', reason
FROM pg_temp.withheld AS r
