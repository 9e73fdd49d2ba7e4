-- The demo's trial: adults whose latest creatinine is raised, and who take no lisinopril.
WITH latest AS (
    SELECT DISTINCT ON (person_id) person_id, measurement_date, value_as_number
    FROM measurement
    WHERE measurement_concept_id = 3051825
    ORDER BY person_id, measurement_date DESC, value_as_number DESC
)
SELECT person_id, measurement_date AS cohort_start_date,
       year_of_birth <= extract(year FROM measurement_date) - 18 AS "Adult",
       NOT EXISTS (SELECT FROM death WHERE person_id = person.person_id) AS "Alive",
       value_as_number > 1.1 AS "Creatinine above 1.1 mg/dL",
       person_id NOT IN (SELECT person_id FROM drug_era WHERE drug_concept_id = 1308216) AS "No lisinopril"
FROM latest JOIN person USING (person_id)
