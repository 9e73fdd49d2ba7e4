-- Adds to the kept counts.
INSERT INTO detl.quality_tally AS t
SELECT partner, name, value, until, sum(n) FROM ({rows}) AS r GROUP BY 1, 2, 3, 4 HAVING sum(n) <> 0
ON CONFLICT (name, value, until, partner) DO UPDATE SET n = t.n + excluded.n
