SELECT DISTINCT other.partner
FROM detl.person
JOIN detl.link USING (own_id)
JOIN detl.link AS other ON other.person_id = link.person_id AND other.partner <> link.partner
WHERE person.partner = {partner} AND key IN (SELECT name FROM detl.opt_out WHERE partner = {partner})
ORDER BY 1
