-- The keys whose holders change, with their numbers before and after.
SELECT key, change.kind, coalesce(holders, 0) AS before, (coalesce(holders, 0) + gain)::integer AS after
FROM (
    SELECT key, kind, sum(gain) AS gain
    FROM (
        SELECT key, kind, 1 AS gain FROM {keys}
        UNION ALL SELECT key, kind, -1 FROM detl.link_key WHERE own_id IN (TABLE {patients})
    ) AS changes GROUP BY key, kind HAVING sum(gain) <> 0
) AS change LEFT JOIN detl.link_count USING (key)
