-- Of the suspected texts, those that have a shape, one of their own patient's values, or any patient's long number.
WITH pairs AS MATERIALIZED (
    SELECT DISTINCT person, value FROM {suspected}
), patients AS MATERIALIZED (
    SELECT p.person, array_agg(DISTINCT form) AS needles
    FROM (
        SELECT person, string_agg(s.value, ' ') FILTER (WHERE may_have_date) AS dates
        FROM pairs JOIN {suspects} AS s ON s.value = pairs.value
        WHERE reason IS DISTINCT FROM {typed} GROUP BY person
    ) AS p
    JOIN {names} AS n ON n.id = p.person AND n.wins
    JOIN {marks} AS m ON m.name = n.name,
    unnest(CASE WHEN born IS NULL THEN ARRAY[needle, start]
                WHEN strpos(dates, ltrim(substr(born, 3, 2), '0')) > 0  -- every spelling has the year's end
                THEN ARRAY(SELECT detl.hashed(day, {salt}) FROM unnest(detl.date_needles(born)) AS day) END) AS form
    GROUP BY p.person
)
SELECT person, pairs.value, needles || others AS needles,
       coalesce(reason, CASE WHEN others = '{{}}' OR detl.places(words, needles, {salt}) <> '{{}}' THEN {own} ELSE {others} END) AS reason
FROM pairs
JOIN {suspects} AS s ON s.value = pairs.value
LEFT JOIN patients USING (person)
WHERE reason IS NOT NULL OR others <> '{{}}' OR detl.places(words, needles, {salt}) <> '{{}}'
