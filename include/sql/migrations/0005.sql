-- Set once a run's problems, SQL and checks are deleted for their age.
ALTER TABLE detl.run ADD is_pruned boolean NOT NULL DEFAULT false;

-- A file, or a stretch of one, that a mapped task reads. Its part exists only once all its slices are put together.
CREATE TABLE detl.slice (
    part integer,
    number integer,
    count integer NOT NULL,
    partner text NOT NULL,
    feed text NOT NULL,
    fingerprint text NOT NULL,
    share integer NOT NULL,  -- the feed's slices that one task reads
    path text NOT NULL,
    delivery bigint NOT NULL,
    file jsonb NOT NULL,
    result jsonb,  -- its counts and problems, committed with its rows
    PRIMARY KEY (part, number)
);
CREATE INDEX ON detl.slice (partner, feed, share);
