-- The cells that the scan found. A concept's own code or name is nobody's.
-- A quantity of up to eight digits is too likely to equal another patient's number by chance.
SELECT tid, name, reason, needles
FROM {suspected} AS cells
JOIN {scanned} AS s ON (coalesce(s.person, 0), s.value) = (coalesce(cells.person, 0), cells.value)
WHERE reason <> {harmless} AND (reason <> {others} OR name <> ALL ({numbers}) OR length(s.value) > 8) AND (reason <> {own} OR NOT EXISTS (
    SELECT FROM {concept} AS c
    WHERE c.concept_id = ANY (concepts) AND c.concept_id <> 0
      AND lower(s.value COLLATE "C") IN (lower(c.concept_code COLLATE "C"), lower(c.concept_name COLLATE "C"))
))
