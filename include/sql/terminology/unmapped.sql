-- Counts a partner's rows with concept 0, by code, name, unit, specimen and column.
-- The one place where a partner's codes and their names leave the database. A row of nobody's counts as a person.
WITH withheld AS (
    SELECT DISTINCT rule, _key, occurrence AS _occurrence, true AS is_withheld,
           replace(replace(split_part(reason, ' ', 1), 'value_source_value', 'value_as_source_value'), 'source_value', 'concept_id') AS field
    FROM {set_aside} WHERE outcome = 'withheld'
), counted AS (
    SELECT coalesce(vocabulary, '') AS vocabulary, code, nullif(left(btrim(name), 255), '') AS name, target, concept_column,
           is_event, left(coalesce(unit, loaded_unit) COLLATE "C", 50) AS unit, left(specimen, 50) AS specimen,
           percentile_disc(ARRAY[0.1, 0.5, 0.9]) WITHIN GROUP (ORDER BY number) FILTER (WHERE abs(number) < 1e6)::float[] AS numbers,
           mode() WITHIN GROUP (ORDER BY told) FILTER (WHERE number IS NULL) AS answer,
           count(*) AS rows, bool_or(is_withheld) AS is_withheld, array_agg(DISTINCT coalesce(person, -id)) AS persons
    FROM {coded} AS c
    JOIN {zeros} AS z USING (id)
    CROSS JOIN LATERAL (VALUES (coalesce(c.value, z.result) COLLATE "C")) AS results (told)
    CROSS JOIN LATERAL (SELECT detl.result_number(told) OFFSET 0) AS numbers (number)
    LEFT JOIN withheld AS w
        ON (w.rule, w._key, w._occurrence) = (z.rule, z._key, z._occurrence) AND w.field IN (z.field, z.concept_column)
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
)
SELECT %(partner)s::text AS partner, vocabulary, code, name, unit, specimen, numbers,
       CASE WHEN detl.is_plain(answer, %(plain)s::jsonb) THEN answer END AS answer,
       target, concept_column, is_event, rows, persons[:{enough}] AS persons,
       is_withheld OR NOT detl.is_code(code, %(words)s::jsonb, %(names)s::jsonb) AS is_withheld,
       strpos(%(statements)s, quote_literal(vocabulary)) > 0 OR vocabulary = ANY (%(systems)s::text[])
           OR vocabulary ~ '[A-Za-z]' AND detl.is_code(vocabulary, %(words)s::jsonb, %(names)s::jsonb)
           OR NOT %(names)s::jsonb ? lower(vocabulary)
              AND vocabulary IN (SELECT vocabulary FROM counted, unnest(persons[:{enough}]) AS person GROUP BY 1 HAVING count(DISTINCT person) >= {enough})
           AS is_named
FROM counted
ORDER BY code COLLATE "C", target COLLATE "C", concept_column COLLATE "C", name COLLATE "C", unit, specimen COLLATE "C"
