-- A cohort's members, each with their latest time in it.
SELECT person_id, gender_concept_id, year_of_birth, cohort_start_date, cohort_end_date, entered_run, entered_at
FROM (
    SELECT cohort, person_id, gender_concept_id, year_of_birth, entered_run, entered_at
    FROM {persons} AND is_member ORDER BY entered_at DESC, person_id LIMIT %s
) AS m
CROSS JOIN LATERAL (
    SELECT * FROM {members} WHERE (subject_id, cohort_definition_id) = (m.person_id, m.cohort)
    ORDER BY cohort_start_date DESC LIMIT 1
) AS latest
ORDER BY entered_at DESC, person_id
