-- The detail of a partner's earlier runs. Its latest quality results stay, however old.
WITH old AS (
    UPDATE detl.run SET is_pruned = true
    WHERE partner = %(partner)s AND id < %(run)s AND NOT is_pruned AND started_at < now() - %(days)s * interval '1 day'
    RETURNING id
), failures AS (
    DELETE FROM detl.failure WHERE partner = %(partner)s AND failed_at < now() - %(days)s * interval '1 day'
), problems AS (
    DELETE FROM detl.run_problem WHERE run IN (TABLE old)
), rules AS (
    DELETE FROM detl.run_rule WHERE run IN (TABLE old)
), rejections AS (
    DELETE FROM detl.run_rejection WHERE run IN (TABLE old)
), dropped AS (
    DELETE FROM detl.run_dropped WHERE run IN (TABLE old)
), moves AS (
    DELETE FROM detl.run_remap WHERE run IN (TABLE old)
), checked AS (
    SELECT id, is_pruned FROM detl.run JOIN detl.run_quality ON run = id WHERE partner = %(partner)s
)
DELETE FROM detl.run_quality
WHERE run IN (TABLE old UNION SELECT id FROM checked WHERE is_pruned) AND run < (SELECT max(id) FROM checked)
