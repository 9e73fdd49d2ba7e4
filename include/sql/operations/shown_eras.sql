-- Eras that were derived anew, with the ids of the CDM's.
SELECT DISTINCT ON (real.{era}_id) real.{era}_id, fresh.*
FROM ({fresh}) AS fresh
JOIN {real} AS real USING (person_id, {kind}_concept_id)
WHERE fresh.{era}_start_date BETWEEN real.{era}_start_date AND real.{era}_end_date
ORDER BY real.{era}_id, fresh.{era}_start_date
