-- A patient's own id is among them since it may have been a person, or be one again.
SELECT own_id AS person_id FROM pg_temp.patients
UNION
SELECT person_id FROM detl.link WHERE own_id IN (TABLE pg_temp.patients)
