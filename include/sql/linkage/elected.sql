SELECT _person AS person_id, {columns},
       EXISTS (SELECT FROM {table} AS t WHERE t.person_id = _person AND t.detl_partner IS NOT NULL) AS _exists
FROM pg_temp.candidates
WHERE _place = 1
