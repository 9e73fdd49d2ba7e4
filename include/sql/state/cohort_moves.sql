-- Who entered and left a cohort, with the partner of each run.
SELECT p.person_id, has_entered, criterion, m.run, partner, at
FROM detl.cohort_move AS m
LEFT JOIN {person} AS p USING (person_id)
LEFT JOIN detl.run AS r ON r.id = m.run
WHERE cohort = %s
ORDER BY at DESC, has_entered DESC, p.person_id LIMIT %s
