-- Notes the records that give a rule no row, each with the first WHERE row that it fails, or 0.
INSERT INTO {table}
SELECT _record, coalesce(failed._condition, 0)
FROM {unused}
LEFT JOIN (SELECT _record, min(_condition) AS _condition FROM ({failed}) AS r GROUP BY _record) AS failed USING (_record)
