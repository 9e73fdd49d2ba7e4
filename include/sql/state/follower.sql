-- A partner's follower. It is alive if a session holds its lock, which pg_locks shows in two halves.
SELECT EXISTS (
           SELECT FROM pg_locks
           WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = {lock}
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
       ) AS is_alive,
       has_ended, seen_at, extract(epoch FROM now() - caught_up_at)::float AS lag_seconds, error, report_error
FROM detl.follower WHERE partner = %(partner)s
