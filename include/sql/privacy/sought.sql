-- Makes a scope's entries those of its texts: the hashes that, as marks of a patient, would show a text to name them.
WITH texts AS MATERIALIZED (
    SELECT DISTINCT value COLLATE "C", is_public, is_town FROM ({texts}) AS texts (value, is_public, is_town, _record)
), gone AS (
    DELETE FROM {sought} AS s WHERE scope = {scope}
    AND NOT EXISTS (SELECT FROM texts AS t WHERE (t.value, t.is_public, t.is_town) = (s.value, s.is_public, s.is_town))
), new AS MATERIALIZED (
    SELECT *, detl.split(value) AS words
    FROM (TABLE texts EXCEPT SELECT value, is_public, is_town FROM {sought} WHERE scope = {scope}) AS texts
    WHERE value !~ '^[A-Z]{{0,2}}$'  -- a state, or a unit such as GI
), needles AS (
    SELECT value, is_public, is_town, 'number' AS kind, needle, NULL AS next FROM new, unnest(detl.runs(words)) AS needle
    WHERE length(needle) > 6 AND needle ~ '[0-9]' AND NOT (is_public AND needle ~ '[a-z]')
    UNION ALL
    SELECT value, is_public, is_town, 'pair', needle, lead(needle) OVER (PARTITION BY value, is_public, is_town ORDER BY n)
    FROM new, unnest(words) WITH ORDINALITY AS words (needle, n)
    WHERE (detl.is_telling(needle) OR needle ~ {short_name}) AND needle !~ '[0-9]'
      AND value !~* 'hospital|clinic|klinik|krankenhaus|cent(er|re)|zentrum|institut|universit|memorial|medical'  -- named in someone's honour
    UNION ALL
    SELECT value, is_public, is_town, CASE WHEN is_town THEN 'town' ELSE 'alone' END, needle, NULL
    FROM new, regexp_replace(' ' || array_to_string(words, '  ') || ' ', {around_a_name}, '', 'g') AS rest, btrim(rest) AS needle
    WHERE (detl.is_telling(needle) OR needle ~ {short_name} AND value !~ '\m(E[DR]|O[PR])\M')  -- a unit's room
      AND needle !~ '[0-9 ]' AND NOT coalesce({ordinary_words} ? needle AND NOT {names} ? needle, false)
)
INSERT INTO {sought} (scope, value, is_public, is_town, kind, needle, next, is_new)
SELECT {scope}, value, is_public, is_town, kind, detl.hashed(needle, {salt}), detl.hashed(next, {salt}), kind = 'pair'
FROM needles WHERE kind <> 'pair' OR next <> needle
