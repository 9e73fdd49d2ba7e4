CREATE TABLE detl.setting (name text PRIMARY KEY, value text NOT NULL);

-- The pseudonym key, as the two padded forms that HMAC uses. It is made here so that no statement ever holds it.
CREATE TABLE detl.secret (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    inner_key bytea NOT NULL,
    outer_key bytea NOT NULL
);
INSERT INTO detl.secret (inner_key, outer_key)
WITH made AS MATERIALIZED (
    SELECT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))
        || decode(repeat('00', 32), 'hex') AS key
)
SELECT string_agg(set_byte('\x00', 0, get_byte(key, i) # 54), '' ORDER BY i),
       string_agg(set_byte('\x00', 0, get_byte(key, i) # 92), '' ORDER BY i)
FROM made, generate_series(0, 63) AS i;

-- The key is an argument so that the planner can inline these and read it once per statement.
CREATE FUNCTION detl.pseudonym(value text, inner_key bytea, outer_key bytea) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(substr(sha256(outer_key || sha256(inner_key || convert_to(value, 'UTF8'))), 1, 16), 'hex');

CREATE FUNCTION detl.row_key(value text, salt bytea) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(substr(sha256(salt || convert_to(value, 'UTF8')), 1, 16), 'hex')::uuid;

CREATE FUNCTION detl.row_keys(value text[], salt bytea) RETURNS uuid[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT DISTINCT detl.row_key(item, salt) FROM unnest(value) AS item WHERE item IS NOT NULL ORDER BY 1);

CREATE FUNCTION detl.plain_code(vocabulary text, code text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN vocabulary LIKE 'ICD%' THEN replace(code, '.', '') ELSE code END;

-- The vocabulary as concept() reads it. Names start with _ so that they never make a rule's own ambiguous.
CREATE TABLE detl.code (
    _vocabulary text NOT NULL,
    _code text NOT NULL,
    _rank integer NOT NULL,
    _during datemultirange NOT NULL,
    _source_concept integer NOT NULL,
    _concept integer,
    _more_concepts integer[],
    _value_concept integer
);

CREATE TABLE detl.vocabulary_change (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE FUNCTION detl.note_vocabulary_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog
AS 'BEGIN INSERT INTO detl.vocabulary_change DEFAULT VALUES; RETURN NULL; END';

-- The ledger. A partner's latest run holds its lease.
CREATE TABLE detl.run (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    partner text NOT NULL,
    name text NOT NULL,
    mode text NOT NULL,
    state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'failed', 'published', 'superseded')),
    failed_steps text[] NOT NULL DEFAULT '{}',
    error text,
    window_begin timestamptz,
    window_end timestamptz,
    window_was_given boolean NOT NULL,
    types text[] NOT NULL,
    source_time timestamptz NOT NULL,  -- the source's clock before anything was read
    read_until timestamptz,  -- becomes the watermark at publish; NULL if the run leaves a gap
    watermark timestamptz,
    started_at timestamptz NOT NULL DEFAULT now(),
    lease interval NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    published_at timestamptz
);
CREATE INDEX ON detl.run (partner, id);

CREATE TABLE detl.run_input (
    run bigint REFERENCES detl.run ON DELETE CASCADE,
    input text,
    counts jsonb NOT NULL,
    PRIMARY KEY (run, input)
);

-- The records that a run read and did not keep, because they lost to another version and can never return.
CREATE TABLE detl.run_dropped (
    run bigint REFERENCES detl.run ON DELETE CASCADE,
    name text,
    outcome text,
    records bigint NOT NULL,
    PRIMARY KEY (run, name, outcome)
);

CREATE TABLE detl.run_rule (
    run bigint REFERENCES detl.run ON DELETE CASCADE,
    rule text,
    target text NOT NULL,
    statement text NOT NULL,
    counts jsonb NOT NULL DEFAULT '{}',
    reasons jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (run, rule)
);

-- The first few rejected rows of each rule and reason.
CREATE TABLE detl.run_rejection (
    run bigint NOT NULL REFERENCES detl.run ON DELETE CASCADE,
    rule text NOT NULL,
    reason text NOT NULL,
    file text NOT NULL,
    line bigint
);
CREATE INDEX ON detl.run_rejection (run);

CREATE TABLE detl.run_table (
    run bigint REFERENCES detl.run ON DELETE CASCADE,
    target text,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    deleted bigint NOT NULL,
    PRIMARY KEY (run, target)
);

CREATE TABLE detl.run_problem (
    run bigint NOT NULL REFERENCES detl.run ON DELETE CASCADE,
    id bigint GENERATED ALWAYS AS IDENTITY,
    severity text NOT NULL,
    file text NOT NULL,
    line bigint,
    place text NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (run, id)
);

-- What is extracted in one go: a CSV table, a folder of FHIR files, a server's resource type.
CREATE TABLE detl.feed (
    partner text,
    name text,
    fingerprint text NOT NULL,  -- of how its incoming parts were read
    staged_fingerprint text,
    run bigint,  -- the run that last worked on it
    finished boolean NOT NULL DEFAULT false,
    cursor jsonb NOT NULL DEFAULT '{}',  -- how far that run has come
    memory jsonb NOT NULL DEFAULT '{}',  -- what the source noted about the rows that are staged
    PRIMARY KEY (partner, name)
);

-- A file, or a stretch of a server's answer. The upper half of a staged row's _record is its part's id.
CREATE TABLE detl.part (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    partner text NOT NULL,
    feed text NOT NULL,
    path text COLLATE "C" NOT NULL,
    delivery bigint NOT NULL,
    run bigint NOT NULL,
    state text NOT NULL DEFAULT 'incoming' CHECK (state IN ('incoming', 'staged', 'leaving')),
    file jsonb NOT NULL DEFAULT '{}',
    counts jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX ON detl.part (partner, feed);

CREATE TABLE detl.part_problem (
    part integer NOT NULL REFERENCES detl.part ON DELETE CASCADE,
    severity text NOT NULL CHECK (severity IN ('error', 'set aside', 'warning')),
    line bigint,
    place text NOT NULL,
    message text NOT NULL
);
CREATE INDEX ON detl.part_problem (part);

-- A table that rules read. Its pending rows lead from any version since `replaced` to the current one.
CREATE SEQUENCE detl.version;
CREATE TABLE detl.staged (
    partner text,
    name text,
    fingerprint text NOT NULL,
    version bigint NOT NULL,
    replaced bigint NOT NULL,
    records bigint NOT NULL,
    shadowed jsonb NOT NULL DEFAULT '{}',
    inputs jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (partner, name)
);

-- A rule's work table, and the versions of the tables that it was computed from.
CREATE TABLE detl.work (
    partner text,
    rule text,
    fingerprint text NOT NULL,
    inputs jsonb NOT NULL,
    version bigint NOT NULL,
    replaced bigint NOT NULL,
    row_count bigint NOT NULL,
    kept bigint NOT NULL,
    records bigint NOT NULL,
    left_out jsonb NOT NULL,
    PRIMARY KEY (partner, rule)
);

-- What was last published for a rule, or for the rules that share a table.
CREATE TABLE detl.scope (
    partner text,
    name text,
    fingerprint text NOT NULL,
    inputs jsonb NOT NULL,
    tables jsonb NOT NULL,
    set_aside jsonb NOT NULL,
    PRIMARY KEY (partner, name)
);

-- A partner's compiled rules, as they were last published.
CREATE TABLE detl.plan (partner text PRIMARY KEY, rules jsonb NOT NULL);

CREATE TABLE detl.last_id (target text PRIMARY KEY, id bigint NOT NULL);

-- Never pruned: a patient who comes back gets the same person_id, and nobody else ever does.
CREATE TABLE detl.person (
    key uuid,
    occurrence integer,
    partner text,
    own_id bigint NOT NULL,
    person_id bigint NOT NULL,
    PRIMARY KEY (key, occurrence, partner)
);

-- Whom a run changed, and the rows that it updated or deleted, for the reports that follow it.
CREATE TABLE detl.touched_person (run bigint NOT NULL, person_id bigint NOT NULL);
CREATE TABLE detl.replaced_row (run bigint NOT NULL, target text NOT NULL, person_id bigint, old jsonb NOT NULL);
