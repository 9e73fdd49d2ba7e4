-- The counts from which the quality results are made. Rows that no partner loaded have the partner ''.
CREATE TABLE detl.quality_tally (
    partner text NOT NULL,
    name text COLLATE "C" NOT NULL,  -- a digest of what is counted
    value bigint NOT NULL,  -- the hash of a source value, or 0
    until date NOT NULL,  -- the first day on which these rows no longer count
    n bigint NOT NULL,
    PRIMARY KEY (name, value, until, partner)
) WITH (fillfactor = 80);

-- What the tally has seen, and the tables that something other than detl has written since. Achilles has the same two.
CREATE TABLE detl.detl_quality_state (
    made_by text NOT NULL, vocabulary text NOT NULL, runs jsonb NOT NULL, refreshed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE detl.detl_quality_edit (name text NOT NULL);
