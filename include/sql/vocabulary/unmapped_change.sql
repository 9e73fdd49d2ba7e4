-- By how much a run changed the number of a partner's rows with concept 0.
SELECT coalesce(sum(sign), 0)::bigint
FROM (
    SELECT 1, detl_partner FROM {table}
    WHERE person_id IN (SELECT person_id FROM detl.touched_person WHERE run = {run})
      AND detl_run = {run} AND {column} = 0
    UNION ALL
    SELECT -1, old ->> 'detl_partner' FROM detl.replaced_row
    WHERE run = {run} AND target = '{name}' AND old ->> 'detl_run' <> '{run}' AND old ->> '{column}' = '0'
) AS changes (sign, partner)
WHERE partner = %s
