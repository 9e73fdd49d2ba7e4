-- Each decision's two patients, or those that they were merged into. The decisions that name both directly come last.
WITH sought AS (
    SELECT line, side, partner, name FROM {named}, unnest(keys) AS name
), sides AS (
    SELECT DISTINCT ON (line, side) line, id, is_heir
    FROM (
        SELECT line, side, partner, name, false FROM sought
        UNION ALL
        SELECT line, side, partner, heir, true FROM sought JOIN ({heirs}) AS heirs (partner, name, heir) USING (partner, name)
    ) AS keys (line, side, partner, name, is_heir)
    JOIN {everyone} USING (partner, name)
    ORDER BY line, side, is_heir, id
)
SELECT line, min(id), max(id) FROM sides GROUP BY line HAVING min(id) < max(id) ORDER BY bool_or(is_heir) DESC, line
