-- The rules' periods, merged where they overlap or touch. Else the first to the last event, or the day of birth.
WITH given AS (
    SELECT person_id, period_type_concept_id,
           daterange(observation_period_start_date,
                     greatest(observation_period_start_date, observation_period_end_date), '[]') AS days
    FROM {given} AS given
    WHERE person_id IN (SELECT person_id FROM pg_temp.living)
), merged AS (
    SELECT person_id, unnest(range_agg(days)) AS period FROM given GROUP BY person_id
), events (person_id, first, last) AS (
    {dates}
)
SELECT person_id, lower(period) AS observation_period_start_date, upper(period) - 1 AS observation_period_end_date,
       min(period_type_concept_id) AS period_type_concept_id
FROM merged JOIN given USING (person_id)
WHERE days <@ period
GROUP BY person_id, period
UNION ALL
SELECT person_id, coalesce(min(first), born), coalesce(max(last), born), 32882
FROM pg_temp.living LEFT JOIN events USING (person_id)
WHERE NOT EXISTS (SELECT FROM given WHERE given.person_id = living.person_id)
GROUP BY person_id, born
