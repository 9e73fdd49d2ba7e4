SELECT id, coalesce(jsonb_object_agg(target, created - deleted) FILTER (WHERE target IS NOT NULL), '{{}}')
FROM detl.run AS r
LEFT JOIN detl.run_table ON run = r.id
WHERE published_at IS NOT NULL AND strpos(partner, '$') = 0
GROUP BY id
ORDER BY published_at
