-- By cohort, the number of its members whose entry a DAG run announces.
SELECT c.name, count(DISTINCT person_id)
FROM detl.cohort_move JOIN detl.cohort_person USING (cohort, person_id) JOIN detl.cohort AS c ON c.id = cohort
WHERE has_entered AND told_in = %s AND is_member
GROUP BY c.name ORDER BY c.name
