-- Steps for a WITH: a scope's entries, and the marks of all patients, the erased ones too.
sought AS MATERIALIZED (
    SELECT * FROM {sought} WHERE scope = {scope}
), erased AS MATERIALIZED (
    SELECT fact::bigint AS needle, kept.patient, hashtext(kept.facts[1]) AS part
    FROM ({remnants}) AS kept, unnest(kept.facts) AS fact
    WHERE fact IN (SELECT needle::text FROM sought UNION SELECT next::text FROM sought)
), held AS NOT MATERIALIZED (
    SELECT needle, name AS patient, part FROM {marks} UNION ALL TABLE erased
)
