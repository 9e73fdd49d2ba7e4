-- The lines of an opt-out list whose key is, as a whole, one of the marked values of a patient who is not kept out.
SELECT DISTINCT line
FROM (
    SELECT line, detl.hashed(ltrim(array_to_string(detl.split(key), ''), '0'), {salt}) AS needle FROM {lines}
) AS listed
WHERE needle IN (SELECT needle FROM ({new_marks}) AS marks)
   OR EXISTS (SELECT FROM {marks} AS m WHERE m.needle = listed.needle OFFSET 0)
ORDER BY line
