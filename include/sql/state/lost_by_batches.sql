-- The rows that a follower's recent batches have deleted beyond those that they created.
-- Another run that has deleted rows starts the count anew, since it was judged together with them, or was allowed to.
WITH recent AS (
    SELECT * FROM detl.run_table JOIN detl.run ON id = run
    WHERE partner = %(partner)s AND published_at > now() - interval '1 day'
)
SELECT target, sum(deleted - created)::bigint FROM recent
WHERE is_batch AND mode = 'incremental' AND id > (SELECT coalesce(max(id), 0) FROM recent WHERE NOT is_batch AND deleted > 0)
GROUP BY target
