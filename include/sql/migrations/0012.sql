-- A batch is a run of `detl follow`. Old ones are added up in the first of their day, which notes the last of them.
ALTER TABLE detl.run ADD is_batch boolean NOT NULL DEFAULT false, ADD last_batch bigint;

-- Whether the persons that a run touched are no longer on record. So far, each change of a partner's forgot the others.
ALTER TABLE detl.run ADD is_forgotten boolean NOT NULL DEFAULT false;
UPDATE detl.run SET is_forgotten = true
FROM (SELECT partner, max(id) AS id FROM detl.run JOIN detl.run_table ON run = id GROUP BY partner) AS last
WHERE run.partner = last.partner AND run.id < last.id;
CREATE INDEX ON detl.touched_person (run);
CREATE INDEX ON detl.replaced_row (run);
CREATE INDEX ON detl.cohort_move (run);

CREATE TABLE detl.follower (
    partner text PRIMARY KEY,
    seen_at timestamptz NOT NULL,
    caught_up_at timestamptz NOT NULL,  -- all that the source had then is in the CDM
    error text,
    report_error text,
    has_ended boolean NOT NULL  -- as it was asked to
);

-- A feed gains parts with every batch. What a run asks of them must not depend on their number.
DROP INDEX detl.part_partner_feed_idx;
CREATE INDEX ON detl.part (partner, feed, id);
CREATE INDEX ON detl.part (partner, feed, recipe);
CREATE INDEX ON detl.part (run);
CREATE INDEX ON detl.part (partner, feed) WHERE state <> 'staged' OR standing <> 'published' OR shown IS NULL;
CREATE INDEX ON detl.part (partner, feed) WHERE file <> '{}';
CREATE INDEX ON detl.part (partner, feed) WHERE counts -> 'problems' ? 'set aside';
