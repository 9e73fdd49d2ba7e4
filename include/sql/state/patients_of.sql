-- The patients who are some persons.
SELECT p.person_id, detl_partner AS partner, detl_rule AS rule, detl_key AS key
FROM unnest(%(persons)s::bigint[]) AS p (person_id)
LEFT JOIN detl.link USING (person_id)
JOIN detl.person$given AS given ON given.person_id = coalesce(link.own_id, p.person_id)
ORDER BY detl_partner, given.person_id
