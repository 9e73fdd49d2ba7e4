-- The old rows that publish keeps for the reports, which then start afresh.
WITH gone AS (
    DELETE FROM detl.replaced_row
    WHERE old ->> 'detl_partner' = {partner} OR run IN (SELECT id FROM detl.run WHERE partner = {partner})
    RETURNING run
)
UPDATE detl.run SET is_erased = true WHERE id IN (TABLE gone)
