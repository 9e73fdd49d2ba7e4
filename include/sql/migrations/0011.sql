-- A cohort keeps its id for good, also while it has no file.
CREATE TABLE detl.cohort (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    has_file boolean NOT NULL DEFAULT true,
    -- As of the last refresh that succeeded:
    source text,  -- a digest of what `compiled` was made from
    compiled jsonb,
    basis text,  -- a digest of all else that the list follows from. NULL once the list cannot be built on
    runs jsonb NOT NULL DEFAULT '{}',
    extract_date date,
    refreshed_at timestamptz,
    -- Of a later one that failed:
    error text,
    too_slow text  -- a digest of what passed the time limit
);

CREATE TABLE detl.cohort_concept (cohort integer NOT NULL, codeset_id integer NOT NULL, concept_id bigint NOT NULL);
CREATE INDEX ON detl.cohort_concept (cohort, codeset_id);

-- Everyone who meets a cohort's entry criteria, with the numbers of the inclusion rules that they fail.
CREATE TABLE detl.cohort_person (
    cohort integer,
    person_id bigint,
    fails integer[] NOT NULL,
    is_member boolean NOT NULL,
    entered_run bigint,
    entered_at timestamptz,
    PRIMARY KEY (person_id, cohort)
);
CREATE INDEX ON detl.cohort_person (cohort);

CREATE TABLE detl.cohort_move (
    cohort integer NOT NULL,
    person_id bigint,  -- NULL once the person has left the CDM
    has_entered boolean NOT NULL,
    criterion text NOT NULL,
    run bigint,
    at timestamptz NOT NULL DEFAULT now(),
    told_in text  -- the DAG run that has announced it
);
CREATE INDEX ON detl.cohort_move (cohort, at);
CREATE INDEX ON detl.cohort_move (person_id);
CREATE INDEX ON detl.cohort_move (told_in) WHERE has_entered;

-- The tables that something other than detl has written since the cohorts last looked.
CREATE TABLE detl.detl_cohorts_edit (name text NOT NULL);

CREATE TABLE detl.look_up (
    at timestamptz NOT NULL DEFAULT now(),
    who text NOT NULL,
    why text NOT NULL,
    cohort text NOT NULL,
    person_ids bigint[] NOT NULL
);

-- For a cohort's query. A refresh sets the dates of all partners.
CREATE FUNCTION detl.extract_date(partner text) RETURNS date
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (nullif(current_setting('detl.extract_dates', true), '')::jsonb ->> partner)::date;

-- A keyed permutation of an id's lower 31 bits: a Feistel network on halves of 15 and 16 bits. Only 0 gives 0.
CREATE FUNCTION detl.permuted(id bigint, key bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    low integer := id & 65535;
    high integer := (id >> 16) & 32767;
    noise bytea;
BEGIN
    WHILE id & 2147483647 <> 0 LOOP
        FOR round IN 1..4 LOOP
            noise := sha256(key || int4send(round * 131072 + low));
            high := high # (get_byte(noise, 0) % 128 * 256 + get_byte(noise, 1));
            noise := sha256(key || int4send(round * 131072 + 65536 + high));
            low := low # (get_byte(noise, 0) * 256 + get_byte(noise, 1));
        END LOOP;
        EXIT WHEN high + low > 0;
    END LOOP;
    RETURN (id >> 31 << 31) + high * 65536 + low;
END
$$;
