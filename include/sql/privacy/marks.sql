-- The marked values of some records, as rows of the table of marks.
-- `part` tells a patient's values apart.
SELECT {source}::text AS source, _record, name, split_part(form, ':', 1)::bigint AS needle, split_part(form, ':', 2)::bigint AS start,
       hashtext(line) AS part, NULL::text AS born
FROM (
    SELECT DISTINCT _record, name, line
    FROM (SELECT _record, {name} AS name, concat_ws(chr(10), {cells}) AS lines FROM {table} AS r WHERE {among} OFFSET 0) AS records,
         string_to_table(lines, chr(10)) AS line
) AS marked, string_to_table(line, ' ') AS form
