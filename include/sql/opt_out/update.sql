UPDATE detl.opt_out AS o
SET is_withdrawn = l.listed IS NULL, by_file = l.line IS NOT NULL
FROM (SELECT DISTINCT listed FROM detl.opt_out WHERE partner = {partner}) AS known
LEFT JOIN pg_temp.listed AS l USING (listed)
WHERE o.partner = {partner} AND o.listed = known.listed
  AND (o.is_withdrawn, o.by_file) <> (l.listed IS NULL, l.line IS NOT NULL)
