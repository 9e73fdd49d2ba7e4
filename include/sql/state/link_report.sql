-- The pairs in doubt, or all pairs, best first, with their patients' hashed keys and persons.
SELECT one.detl_partner AS partner_1, one.detl_key::text AS patient_1,
       other.detl_partner AS partner_2, other.detl_key::text AS patient_2,
       is_linked, matched_by, doubt, round(weight::numeric, 1)::float AS weight, agreement,
       coalesce(one_link.person_id, pair.own_id) AS person_id_1, coalesce(other_link.person_id, other_id) AS person_id_2
FROM detl.link_pair AS pair
JOIN detl.person$given AS one ON one.person_id = pair.own_id
JOIN detl.person$given AS other ON other.person_id = other_id
LEFT JOIN detl.link AS one_link ON one_link.own_id = pair.own_id
LEFT JOIN detl.link AS other_link ON other_link.own_id = other_id
WHERE (doubt IS NOT NULL OR %(every)s) AND ARRAY[one.detl_partner, other.detl_partner] <@ %(partners)s::text[] IS NOT FALSE
ORDER BY doubt IS NULL, is_linked, weight DESC NULLS LAST, pair.own_id, other_id
LIMIT %(most)s OFFSET %(start)s
