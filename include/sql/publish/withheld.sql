SELECT r.ctid AS tid, _rule, _key, _occurrence, _n, _record, _line,
       cell.name || ' is withheld, as it is shaped like ' || CASE {shape} END AS reason
FROM pg_temp.resolved AS r, LATERAL (VALUES {cells}) AS cell (name, value, is_hit)
WHERE r._loads AND r._has_shape AND cell.is_hit
