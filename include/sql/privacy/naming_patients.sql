-- The texts with any patient's street or long number, with two of a patient's names side by side, or with only a name.
-- A town keeps such a name if any record gives it that is not of a patient of that name.
WITH givers AS NOT MATERIALIZED (
    SELECT * FROM ({texts}) AS texts (value, is_public, is_town, _record)
), texts AS MATERIALIZED (
    SELECT value, detl.split(value) AS words, is_public, is_town
    FROM (SELECT DISTINCT value, is_public, is_town FROM givers) AS texts WHERE length(value) > 2
), sought AS MATERIALIZED (
    SELECT value, 'number' AS kind, 0::bigint AS place, needle FROM texts, unnest(detl.runs(words)) AS needle
    WHERE length(needle) > 6 AND needle ~ '[0-9]' AND NOT (is_public AND needle ~ '[a-z]')
    UNION ALL
    SELECT value, 'pair', row_number() OVER (PARTITION BY value, is_public, is_town ORDER BY n), needle
    FROM texts, unnest(words) WITH ORDINALITY AS words (needle, n)
    WHERE octet_length(needle) > 2 AND needle !~ '[0-9]' AND cardinality(words) > 1
      AND value !~* 'hospital|clinic|klinik|krankenhaus|cent(er|re)|zentrum|institut|universit|memorial|medical'  -- named in someone's honour
    UNION ALL
    SELECT value, CASE WHEN is_town THEN 'town' ELSE 'alone' END, 0, needle
    FROM texts, regexp_replace(' ' || array_to_string(words, '  ') || ' ', {around_a_name}, '', 'g') AS rest, btrim(rest) AS needle
    WHERE octet_length(needle) > 2 AND needle !~ '[0-9 ]' AND NOT coalesce({ordinary_words} ? needle AND NOT {names} ? needle, false)
), needles AS MATERIALIZED (
    SELECT value, kind, place, detl.hashed(needle, {salt}) AS needle FROM sought
), erased AS MATERIALIZED (
    SELECT fact::bigint AS needle, kept.patient, hashtext(kept.facts[1]) AS part
    FROM ({remnants}) AS kept, unnest(kept.facts) AS fact WHERE fact IN (SELECT needle::text FROM needles)
), held AS NOT MATERIALIZED (
    SELECT needle, name AS patient, part FROM {marks} UNION ALL TABLE erased
), found AS MATERIALIZED (
    SELECT * FROM needles WHERE EXISTS (SELECT FROM held WHERE held.needle = needles.needle OFFSET 0)
), pairs AS MATERIALIZED (
    SELECT value, one.needle AS one, next.needle AS next
    FROM found AS one JOIN found AS next USING (value, kind)
    WHERE next.place = one.place + 1 AND next.needle <> one.needle
), holders AS MATERIALIZED (
    SELECT held.* FROM (SELECT one FROM pairs UNION SELECT next FROM pairs) AS wanted (needle),
        LATERAL (SELECT * FROM held WHERE held.needle = wanted.needle OFFSET 0) AS held
), namesakes AS MATERIALIZED (
    SELECT DISTINCT one.needle AS one, next.needle AS next
    FROM holders AS one JOIN holders AS next USING (patient) WHERE next.part <> one.part
), towns AS MATERIALIZED (
    SELECT value, patient FROM found, LATERAL (SELECT patient FROM held WHERE held.needle = found.needle OFFSET 0) AS held
    WHERE kind = 'town'
)
SELECT value COLLATE "C" FROM found WHERE kind IN ('number', 'alone')
UNION
SELECT value FROM pairs JOIN namesakes USING (one, next)
UNION (
    SELECT value FROM towns
    EXCEPT
    SELECT value FROM (
        SELECT value, _record FROM givers WHERE is_town AND value IN (SELECT value FROM towns)
        EXCEPT
        SELECT value, m._record FROM towns, LATERAL (SELECT _record FROM {marks} AS m WHERE m.name = patient OFFSET 0) AS m
    ) AS others
)
ORDER BY 1
