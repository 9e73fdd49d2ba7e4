SELECT person_id AS id, bool_or(touches) AS overlap
FROM (
    SELECT person_id, observation_period_start_date::date <= 1 + max(observation_period_end_date::date) OVER (
        PARTITION BY person_id ORDER BY observation_period_start_date, observation_period_end_date
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS touches
    FROM {periods} AS r
) AS marked
GROUP BY 1
