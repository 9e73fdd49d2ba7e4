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
), found AS MATERIALIZED (
    SELECT value, kind, place, m.needle, m.name AS patient, m.part::text
    FROM sought JOIN {marks} AS m ON m.needle = detl.hashed(sought.needle, {salt})
    UNION ALL
    SELECT value, sought.kind, place, fact::bigint, kept.patient, kept.facts[1]
    FROM ({remnants}) AS kept, unnest(kept.facts) AS fact, sought
    WHERE fact = detl.hashed(sought.needle, {salt})::text
), towns AS MATERIALIZED (
    SELECT value, patient FROM found WHERE kind = 'town'
)
SELECT value COLLATE "C" FROM found WHERE kind IN ('number', 'alone')
UNION
SELECT one.value FROM found AS one
JOIN found AS next ON (next.value, next.patient, next.kind, next.place) = (one.value, one.patient, one.kind, one.place + 1)
WHERE next.part <> one.part AND next.needle <> one.needle
UNION (
    SELECT value FROM towns
    EXCEPT
    SELECT value FROM (
        SELECT value, _record FROM givers WHERE is_town AND value IN (SELECT value FROM towns)
        EXCEPT
        SELECT value, m._record FROM towns JOIN {marks} AS m ON m.name = patient
    ) AS others
)
ORDER BY 1
