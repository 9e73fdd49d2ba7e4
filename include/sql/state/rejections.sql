-- Notes where the first three rows of each reason for rejection come from.
-- In an amended file only the records' numbers tell their order.
INSERT INTO detl.run_rejection
SELECT {run}, rule, reason, shown, coalesce(detl.line_of(moved, line), line)
FROM (
    SELECT *, row_number() OVER (PARTITION BY rule, reason ORDER BY shown, moved, line) AS place
    FROM (
        SELECT DISTINCT rule, reason, shown, line, CASE WHEN amends IS NOT NULL THEN record END AS moved
        FROM {set_aside}
        JOIN (SELECT id, coalesce(shown, path) AS shown, amends FROM detl.part) AS part ON part.id = record >> 32
        WHERE outcome = 'rejected'
    ) AS rejected
) AS ranked
WHERE place <= 3
