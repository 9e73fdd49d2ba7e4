-- The rows that a follower's recent batches have deleted beyond those that they created.
SELECT target, sum(deleted - created)::bigint
FROM detl.run_table JOIN detl.run ON id = run
WHERE partner = %(partner)s AND is_batch AND mode = 'incremental' AND published_at > now() - interval '1 day'
  AND id > (SELECT coalesce(max(id), 0) FROM detl.run WHERE partner = %(partner)s AND NOT is_batch AND state = 'published')
GROUP BY target
