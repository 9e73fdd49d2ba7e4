INSERT INTO detl.run_quality VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT (run) DO UPDATE
SET (started_at, ended_at, failed, source, results)
    = (excluded.started_at, excluded.ended_at, excluded.failed, excluded.source, excluded.results)
WHERE %s
