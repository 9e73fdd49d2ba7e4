SELECT rule, outcome, reason, count(*) FROM {table} WHERE scope = %s AND n = 1 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
