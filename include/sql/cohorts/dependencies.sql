-- The tables and the functions, other than PostgreSQL's own, that a view's query names.
SELECT DISTINCT object.schema, object.identity, coalesce(object.name, '') AS name
FROM pg_rewrite AS rule
JOIN pg_depend AS d ON d.classid = 'pg_rewrite'::regclass AND d.objid = rule.oid AND d.refobjid <> rule.ev_class
CROSS JOIN pg_identify_object(d.refclassid, d.refobjid, 0) AS object
WHERE rule.ev_class = %s::regclass AND d.refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass)
