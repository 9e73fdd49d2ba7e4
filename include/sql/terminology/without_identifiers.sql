-- Empties the texts behind concepts 0 that the scan at publish would withhold.
UPDATE {coded} AS c
SET vocabulary = CASE WHEN c.vocabulary <> ALL (texts) THEN c.vocabulary END,
    code = CASE WHEN c.code <> ALL (texts) AND coalesce(c.vocabulary <> ALL (texts), true) THEN c.code END,
    name = CASE WHEN c.name <> ALL (texts) THEN c.name END,
    unit = CASE WHEN c.unit <> ALL (texts) THEN c.unit END,
    specimen = CASE WHEN c.specimen <> ALL (texts) THEN c.specimen END
FROM {zeros} AS z
JOIN (SELECT person, array_agg(value) AS texts FROM {scanned} GROUP BY person) AS s
    ON coalesce(s.person, 0) = coalesce(z.own_id, 0)
WHERE z.id = c.id AND ARRAY[c.vocabulary, c.code, c.name, c.unit, c.specimen] && texts
