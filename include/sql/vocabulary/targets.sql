-- Those of some concepts that the vocabulary has, apart from local ones, and where the non-standard ones lead.
SELECT concept_id, coalesce(standard_concept = 'S', false) AS is_standard,
       CASE WHEN standard_concept IS DISTINCT FROM 'S' THEN (
           SELECT string_agg(format('%%s (%%s)', successor.concept_id, successor.concept_name), ' and '
                             ORDER BY successor.concept_id)
           FROM {cdm}.concept_relationship AS link
           JOIN {cdm}.concept AS successor ON successor.concept_id = link.concept_id_2
           WHERE link.concept_id_1 = c.concept_id AND link.relationship_id = 'Maps to'
             AND coalesce(link.invalid_reason, '') = '' AND successor.standard_concept = 'S'
       ) END AS successors
FROM {cdm}.concept AS c
WHERE concept_id = ANY(%s::bigint[]) AND concept_id NOT IN (SELECT concept_id FROM detl.local_concept)
