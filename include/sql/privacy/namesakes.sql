-- Notes for each pair of words some patient who has both, in different values.
-- All patients are searched only for a pair that is new, or whose patient has changed. For the others, the changed ones are.
WITH {held}, open AS MATERIALIZED (
    SELECT DISTINCT needle, next FROM sought WHERE is_new OR namesake IN ({remarked})
), possible AS MATERIALIZED (
    SELECT * FROM open
    WHERE EXISTS (SELECT FROM held WHERE held.needle = open.needle OFFSET 0)
      AND EXISTS (SELECT FROM held WHERE held.needle = open.next OFFSET 0)
), changed AS MATERIALIZED (
    SELECT needle, name, part FROM {marks} WHERE name IN ({remarked})
), holders AS MATERIALIZED (
    SELECT held.* FROM (SELECT needle FROM possible UNION SELECT next FROM possible) AS wanted,
        LATERAL (SELECT * FROM held WHERE held.needle = wanted.needle OFFSET 0) AS held
    UNION ALL
    SELECT * FROM changed WHERE needle IN (SELECT needle FROM sought UNION SELECT next FROM sought)
), namesakes AS MATERIALIZED (
    SELECT one.needle, next.needle AS next, min(patient::text COLLATE "C")::uuid AS patient
    FROM holders AS one JOIN holders AS next USING (patient) WHERE next.part <> one.part GROUP BY 1, 2
)
UPDATE {sought} AS s SET is_new = false, namesake = found.patient
FROM (open FULL JOIN namesakes USING (needle, next)) AS found
WHERE scope = {scope} AND (s.needle, s.next) = (found.needle, found.next) AND (namesake IS NULL OR namesake IN ({remarked}))
