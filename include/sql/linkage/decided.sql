-- A patient is named by the source's key, or by the hash of it that `detl links` prints.
SELECT named.line, named.side, named.partner, p.person_id AS own_id
FROM pg_temp.named
LEFT JOIN detl.person$given AS p
    ON p.detl_partner = named.partner AND p.detl_occurrence = 1
    AND p.detl_key = ANY (ARRAY[named.hash, detl.row_key(named.patient, {salt})])
