-- Exchanges some marks, and notes the patients for whom that makes a difference.
WITH gone AS (
    DELETE FROM {marks} WHERE {old} RETURNING name, needle, part, born
), come AS (
    INSERT INTO {marks} {rows} RETURNING name, needle, part, born
)
INSERT INTO {remarked}
SELECT DISTINCT name FROM ((TABLE gone EXCEPT ALL TABLE come) UNION ALL (TABLE come EXCEPT ALL TABLE gone)) AS changed
