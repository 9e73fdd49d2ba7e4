-- The quality checks after a run. One row holds them all, since that compresses to a fraction of a row each.
CREATE TABLE detl.run_quality (
    run bigint PRIMARY KEY REFERENCES detl.run ON DELETE CASCADE,
    started_at timestamptz NOT NULL,
    ended_at timestamptz NOT NULL,
    failed integer NOT NULL,
    source jsonb NOT NULL,  -- the row of cdm_source
    results jsonb NOT NULL
);

CREATE VIEW detl.quality_result AS
SELECT run, r.name AS check_name, r.table AS table_name, nullif(r.field, '') AS field_name, r.status, r.violated,
       r.among, r.threshold, nullif(r.reason, '') AS reason
FROM detl.run_quality, jsonb_to_recordset(results) AS r (
    name text, "table" text, field text, status text, violated bigint, among bigint, threshold numeric, reason text
);
