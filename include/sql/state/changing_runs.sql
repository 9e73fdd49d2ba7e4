-- The runs that changed the real CDM, from each partner's last seen one on. A run can publish more than once.
SELECT partner, id, is_erased, is_forgotten, sum(created + updated + deleted)::bigint AS changes, array_agg(target) AS tables
FROM detl.run JOIN detl.run_table ON run = id
WHERE {is_real} AND id >= coalesce((%s::jsonb ->> partner)::bigint, 0)
GROUP BY partner, id ORDER BY id
