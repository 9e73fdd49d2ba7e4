INSERT INTO detl.run_rejection
SELECT {run}, rule, reason, path, line
FROM (
    SELECT rule, reason, path, line, row_number() OVER (PARTITION BY rule, reason ORDER BY path, line) AS place
    FROM {set_aside}
    JOIN detl.part ON part.id = record >> 32
    WHERE outcome = 'rejected'
    GROUP BY rule, reason, path, line
) AS ranked
WHERE place <= 3
