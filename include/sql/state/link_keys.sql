-- Each patient's keys, by kind. Patients are compared if they share one of the first two kinds that is not crowded.
-- x: what an exact pass needs.  p: a pair of values, with the names in any order.  c: a value whose rarity counts.
-- s: the secret of their tokens.  n: only counted: everyone, and who has a field at all and in clear.
SELECT DISTINCT ON (own_id, key) hashtextextended(value, 0) AS key, own_id, kind::"char", partner
FROM (
    SELECT own_id, partner,
           array_agg(fact) FILTER (WHERE fact ^@ 'member_id ') AS member_ids,
           array_agg(fact) FILTER (WHERE fact ^@ 'ssn ') AS ssns,
           array_agg(fact) FILTER (WHERE fact ^@ 'given_name ') AS given,
           array_agg(fact) FILTER (WHERE fact ^@ 'family_name ') AS family,
           array_agg(substr(fact, 17, 8)) FILTER (WHERE fact ^@ 'near_given_name ') AS first,
           array_agg(substr(fact, 18, 8)) FILTER (WHERE fact ^@ 'near_family_name ') AS last,
           array_agg(fact) FILTER (WHERE fact ^@ 'birth_date ') AS born,
           array_agg(fact) FILTER (WHERE fact ^@ 'sex ') AS sexes,
           array_agg(fact) FILTER (WHERE fact ^@ 'postal_code ') AS postal,
           array_agg(fact) FILTER (WHERE fact ^@ 'contact ') AS contacts,
           array_agg(fact) FILTER (WHERE fact ^@ 'secret ') AS secrets,
           array_agg(fact) FILTER (WHERE fact ^@ 'clear ') AS in_clear
    FROM ({patients}) AS patients, unnest(facts COLLATE "C") AS fact
    WHERE NOT fact ^@ 'birth_year '
    GROUP BY own_id, partner
) AS sorted, LATERAL (
    SELECT 'x', unnest(member_ids || ssns)
    UNION ALL SELECT 'x', a || b || c || d FROM unnest(given) a, unnest(family) b, unnest(born) c, unnest(sexes) d
    UNION ALL SELECT 'p', least(a, b) || greatest(a, b) FROM unnest(first) a, unnest(last) b
    UNION ALL SELECT 'p', a || b FROM unnest(first || last || postal) a, unnest(born) b
    UNION ALL SELECT 'p', a || b FROM unnest(first || last) a, unnest(postal) b
    UNION ALL SELECT 'c', unnest(given || family || born || postal || contacts)
    UNION ALL SELECT 's', unnest(secrets)
    UNION ALL SELECT 'n', unnest('{{everyone}}' || in_clear)
    UNION ALL SELECT 'n', 'any member_id' WHERE member_ids IS NOT NULL
    UNION ALL SELECT 'n', 'any postal_code' WHERE postal IS NOT NULL
) AS keys (kind, value)
