INSERT INTO detl.run_dropped AS d
SELECT %s, %s, _outcome, count(*)
FROM pg_temp.losers JOIN detl.part ON part.id = _record >> 32
WHERE part.state = 'incoming' AND NOT _is_needed
GROUP BY _outcome
ON CONFLICT (run, name, outcome) DO UPDATE SET records = d.records + excluded.records
