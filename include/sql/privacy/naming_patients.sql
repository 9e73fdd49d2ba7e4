-- The texts with any patient's street or long number, with two of a patient's names side by side, or with only a name.
-- A town keeps such a name if any record gives it that is not of a patient of that name.
WITH {held}, found AS MATERIALIZED (
    SELECT * FROM sought WHERE kind <> 'pair' AND EXISTS (SELECT FROM held WHERE held.needle = sought.needle OFFSET 0)
), towns AS MATERIALIZED (
    SELECT value, patient FROM found, LATERAL (SELECT patient FROM held WHERE held.needle = found.needle OFFSET 0) AS held
    WHERE kind = 'town'
)
SELECT value FROM found WHERE kind <> 'town'
UNION
SELECT value FROM sought WHERE namesake IS NOT NULL
UNION (
    SELECT value FROM towns
    EXCEPT
    SELECT value FROM (
        SELECT value COLLATE "C", _record FROM ({texts}) AS givers (value, is_public, is_town, _record)
        WHERE EXISTS (TABLE towns) AND is_town AND value COLLATE "C" IN (SELECT value FROM towns)
        EXCEPT
        SELECT value, m._record FROM towns, LATERAL (SELECT _record FROM {marks} AS m WHERE m.name = patient OFFSET 0) AS m
    ) AS others
)
ORDER BY 1
