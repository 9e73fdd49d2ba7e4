-- The concepts that came from include/concepts.csv. One that has left the file, but cannot be deleted, is retired.
CREATE TABLE detl.local_concept (
    concept_id integer PRIMARY KEY,
    concept_name text NOT NULL,
    domain_id text NOT NULL,
    vocabulary_id text NOT NULL,
    concept_class_id text NOT NULL,
    standard_concept text,
    concept_code text NOT NULL,
    valid_start_date date NOT NULL,
    valid_end_date date NOT NULL,
    invalid_reason text,
    is_retired boolean NOT NULL DEFAULT false
);

-- The rows of the tables vocabulary and concept_class that were added for them.
CREATE TABLE detl.local_name (kind text, name text, PRIMARY KEY (kind, name));

-- The vocabulary and mappings that a run published with, and the partner's events with concept 0, by table.
CREATE TABLE detl.run_terminology (
    run bigint PRIMARY KEY REFERENCES detl.run ON DELETE CASCADE,
    vocabulary text NOT NULL,
    mappings text NOT NULL,
    unmapped jsonb NOT NULL
);

-- What a changed vocabulary or mapping moved. A side without a table is a further target that came or went.
CREATE TABLE detl.run_remap (
    run bigint NOT NULL REFERENCES detl.run ON DELETE CASCADE,
    field text NOT NULL,
    from_table text,
    from_concept bigint,
    to_table text,
    to_concept bigint,
    to_name text,
    rows bigint NOT NULL
);
CREATE INDEX ON detl.run_remap (run);

-- The standard concepts' names and synonyms, shortest first. `keys` is a name's words, and its domain after an @.
CREATE TABLE detl.concept_term (concept_id integer NOT NULL, keys text[] COLLATE "C" NOT NULL);

-- Each word of those names, weighted by its rarity. The empty word stands for unknown ones.
CREATE TABLE detl.concept_word (word text COLLATE "C" PRIMARY KEY, weight real NOT NULL);

CREATE FUNCTION detl.words(name text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(string_to_array(translate(lower(name), ',;:()[]{}/-_#@"', '               '), ' '), '');
