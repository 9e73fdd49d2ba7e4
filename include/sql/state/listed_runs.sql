-- A partner's latest runs, each with its changes to the partners' rows.
SELECT {heading}, seen_at, json_build_object('created', created, 'updated', updated, 'deleted', deleted) AS changes
FROM detl.run AS r, LATERAL (
    SELECT coalesce(sum(created), 0), coalesce(sum(updated), 0), coalesce(sum(deleted), 0)
    FROM detl.run_table WHERE run = r.id AND strpos(target, '$given') = 0 AND target <> 'cdm_source'
) AS sums (created, updated, deleted)
WHERE partner = %s AND coalesce(name = %s, true) ORDER BY id DESC LIMIT %s
