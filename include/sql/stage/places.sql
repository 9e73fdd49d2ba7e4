-- The files and lines of the first of some rows, and how many there are.
-- In an amended file only the records' numbers tell their order.
SELECT path, coalesce(detl.line_of(moved, _line), _line) AS line, total
FROM (
    SELECT part.path, CASE WHEN part.amends IS NOT NULL THEN found._record END AS moved, found._line,
           count(*) OVER () AS total
    FROM ({rows}) AS found
    JOIN {parts} ON part.id = found._record >> 32
    ORDER BY 1, 2, 3
    LIMIT {limit}
) AS first
ORDER BY path, moved, _line
