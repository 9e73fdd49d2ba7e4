-- A derived period ends with the last row that is shown. Its true end would tell of rows that are not.
SELECT observation_period_id, person_id, observation_period_start_date,
       CASE WHEN detl_rule = {rule}
            THEN greatest(observation_period_start_date, least(observation_period_end_date, seen.last))
            ELSE observation_period_end_date END AS observation_period_end_date,
       period_type_concept_id
FROM ({periods}) AS periods JOIN {seen} AS seen USING (person_id)
