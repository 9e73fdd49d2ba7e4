-- The rules' periods and, for the partners that give a person none, the first to the last of their events.
-- These are merged where they overlap or touch. A person with neither gets the day of birth.
WITH given AS (
    SELECT living.person_id, given.detl_partner AS partner, period_type_concept_id AS type,
           daterange(observation_period_start_date,
                     greatest(observation_period_start_date, observation_period_end_date), '[]') AS days
    FROM (SELECT person_id, unnest(own_ids) AS own_id FROM pg_temp.living) AS living
    JOIN {given} AS given ON given.person_id = living.own_id
), givers AS (
    SELECT person_id, array_agg(DISTINCT partner) AS partners FROM given GROUP BY person_id
), events (person_id, partner, first, last) AS (
    {dates}
), spans AS (
    SELECT person_id, min(first) AS first, max(last) AS last
    FROM events LEFT JOIN givers USING (person_id)
    WHERE partners IS NULL OR partner <> ALL (partners)
    GROUP BY person_id
), parts AS (
    SELECT person_id, type, days FROM given
    UNION ALL
    SELECT person_id, NULL, daterange(first, last, '[]') FROM spans JOIN givers USING (person_id)
), merged AS (
    SELECT person_id, unnest(range_agg(days)) AS period FROM parts GROUP BY person_id
)
SELECT person_id, lower(period) AS observation_period_start_date, upper(period) - 1 AS observation_period_end_date,
       coalesce(min(type), 32882) AS period_type_concept_id
FROM merged JOIN parts USING (person_id)
WHERE days <@ period
GROUP BY person_id, period
UNION ALL
SELECT person_id, coalesce(first, born), coalesce(last, born), 32882
FROM pg_temp.living LEFT JOIN spans USING (person_id)
WHERE NOT EXISTS (SELECT FROM givers WHERE givers.person_id = living.person_id)
