SELECT CASE lower(coalesce(c.domain_id, r.domain_id) COLLATE "C") {cases} ELSE {otherwise} END AS _table, r.*
FROM ({rows}) AS r
LEFT JOIN {concept} AS c ON c.concept_id = r._concept AND c.concept_id <> 0
