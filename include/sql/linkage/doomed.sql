INSERT INTO pg_temp.doomed
SELECT 'person', detl_key, detl_occurrence, detl_n, person_id
FROM {person}
WHERE person_id IN {gone} AND detl_partner IS NOT NULL
