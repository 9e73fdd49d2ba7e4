-- Circe's temporary tables as the steps of one query: a row for each entry event, and one for each time in the cohort.
WITH {steps}
met AS (
    SELECT person_id, array_agg(inclusion_rule_id + 1) AS rules
    FROM qualified_events LEFT JOIN inclusion_events USING (person_id, event_id)
    GROUP BY person_id, event_id
)
SELECT person_id, ARRAY(SELECT n FROM generate_series(1, {rules}) AS n WHERE array_position(rules, n) IS NULL) AS fails,
       NULL::date AS first, NULL::date AS last
FROM (SELECT DISTINCT * FROM met) AS kinds
UNION ALL
SELECT person_id, '{{}}', first::date, last::date FROM ({episodes}
) AS episodes (cohort, person_id, first, last)
