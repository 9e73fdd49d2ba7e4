-- Each count as of today: its rows or, if it is split by value, the values that have any.
SELECT name, sum(CASE WHEN value = 0 THEN n ELSE 1 END)::bigint
FROM (SELECT name, value, sum(n) AS n FROM ({rows}) AS r WHERE until > current_date GROUP BY 1, 2) AS summed
WHERE n <> 0
GROUP BY name
