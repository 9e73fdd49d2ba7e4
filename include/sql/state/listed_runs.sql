-- A partner's latest runs, each with its changes to the partners' rows.
-- Of the batches that are not yet added up, only the latest is listed.
SELECT {heading}, seen_at, json_build_object('created', created, 'updated', updated, 'deleted', deleted) AS changes
FROM detl.run AS r, LATERAL (
    SELECT coalesce(sum(created), 0), coalesce(sum(updated), 0), coalesce(sum(deleted), 0)
    FROM detl.run_table WHERE run = r.id AND strpos(target, '$given') = 0 AND target <> 'cdm_source'
) AS sums (created, updated, deleted)
WHERE partner = %s AND coalesce(
    name = %s,
    NOT is_batch OR last_batch IS NOT NULL OR mode = 'bulk' OR id = (SELECT max(id) FROM detl.run WHERE partner = r.partner)
)
ORDER BY id DESC LIMIT %s
