UPDATE {table} AS t SET detl_key = heir._key, detl_occurrence = heir._occurrence
FROM pg_temp.heirs AS heir WHERE t.{id} = heir._id;

UPDATE pg_temp.old SET _key = heir._key, _occurrence = heir._occurrence
FROM pg_temp.heirs AS heir WHERE old._table = {index} AND old._id = heir._id;

UPDATE pg_temp.resolved AS r SET _id = heir._id, _exists = true
FROM pg_temp.heirs AS heir
WHERE r._loads AND (r._key, r._occurrence, r._n) = (heir._key, heir._occurrence, heir._n);
