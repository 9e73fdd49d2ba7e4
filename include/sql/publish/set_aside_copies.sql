-- Notes each new duplicate as its twin is noted.
INSERT INTO {table} (scope, rule, _key, occurrence, n, record, line, is_beaten, outcome, reason)
SELECT DISTINCT scope, rule, _key, occurrence, n, c._record, c._line, is_beaten, outcome, reason
FROM {table} JOIN {copies} AS c USING (_key)
WHERE record = twin AND is_there AND {duplicates}
