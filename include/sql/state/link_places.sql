-- The file and line of each of these patients' newest record.
SELECT DISTINCT ON (_key) _key::text, coalesce(shown, path), detl.line_of(_record, _line)
FROM {work} JOIN detl.part ON part.id = _record >> 32
WHERE _key IN (SELECT unnest(%s::uuid[]))
ORDER BY _key, delivery DESC, path DESC, _record DESC
