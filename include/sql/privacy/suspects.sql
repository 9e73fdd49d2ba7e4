-- The texts that have a shape or a long number, or could hold some patient's marked value. Most are codes, and few differ.
SELECT value, reason, words, may_have_date, numbers, ARRAY(SELECT n FROM unnest(numbers) AS n WHERE {is_marked}) AS others
FROM (
    SELECT value, detl.split(value) AS words,
           value ~ '[0-9][^0-9]{{1,2}}[0-9]{{1,2}}[^0-9]{{1,2}}[0-9]|(?<![0-9])((19|20)?[0-9]{{2}}[01][0-9][0-3][0-9]|[0-3][0-9][0-3][0-9](19|20)?[0-9]{{2}})(?![0-9])'
               OR value ~* '(jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]).*[0-9]{{2}}' AS may_have_date,
           CASE WHEN value ~ '[0-9][0-9-]{{4}}[0-9]' AND NOT {is_code} THEN nullif(ARRAY(
               SELECT detl.hashed(number, {salt})
               FROM regexp_matches(value, {long_number}, 'g') AS part, replace(part[2], '-', '') AS digits,
                    unnest(ARRAY[ltrim(digits, '0'), lower(part[1]) || digits]) AS number
               WHERE length(number) > 6 AND length(digits) > 5
           ), '{{}}') END AS numbers,
           CASE WHEN strpos(value, {held_back}) > 0 THEN {typed}
                WHEN octet_length(value) < 6 THEN NULL
                WHEN value ~ {any_shape} THEN CASE {shapes} END END AS reason
    FROM (SELECT DISTINCT value COLLATE "C" AS value FROM ({cells}) AS cells WHERE octet_length(value) > 1 OFFSET 0) AS texts
    WHERE value !~ '^[<>=-]*[0-9]{{1,3}}([.,][0-9]+)?$'
    OFFSET 0
) AS texts
WHERE reason IS NOT NULL OR numbers IS NOT NULL OR length(value) >= 20 OR may_have_date
   OR EXISTS (
       SELECT FROM unnest(detl.runs(words)) AS run
       WHERE detl.is_telling(run) AND (SELECT true FROM {marks} AS m WHERE needle = detl.hashed(run, {salt}) ORDER BY needle LIMIT 1)
   )
