-- A digest of all that the rules were compiled from. NULL if only some of them were published.
ALTER TABLE detl.plan ADD digest text;

-- Not in SQL, which is slow to call where an argument is too long an expression to be repeated in its body.
CREATE OR REPLACE FUNCTION detl.plain_code(vocabulary text, code text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN CASE
        WHEN starts_with(vocabulary, 'ICD') THEN CASE
            WHEN vocabulary = 'ICD9CM' AND code LIKE '__.%' OR vocabulary = 'ICD9Proc' AND code LIKE '___%.%' THEN code
            ELSE translate(code, 'abcdefghijklmnopqrstuvwxyz.+†*! -', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ') END
        WHEN vocabulary IN ('OPS', 'ATC', 'HCPCS', 'CPT4')
            THEN translate(code, 'abcdefghijklmnopqrstuvwxyz.', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ')
        WHEN vocabulary = 'CVX' THEN ltrim(code, '0')
        WHEN vocabulary = 'NDC' AND code ~ '^[0-9]{4,5}-[0-9]{3,4}(-[0-9]{1,2})?$'
            THEN lpad(split_part(code, '-', 1), 5, '0') || lpad(split_part(code, '-', 2), 4, '0')
                 || coalesce(lpad(nullif(split_part(code, '-', 3), ''), 2, '0'), '')
        ELSE code END;
END $$;

-- In steps, because one regular expression with groups and counted repeats takes twenty times as long.
CREATE OR REPLACE FUNCTION detl.result_parts(value text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    number text := substring(value FROM '[-+]?(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9][0-9]?)?');
    before text;
    after text;
BEGIN
    IF number IS NULL THEN
        RETURN NULL;
    END IF;
    before := left(value, strpos(value, number) - 1);
    after := substr(value, length(before) + length(number) + 1);
    IF before <> '' AND before !~ '^\s*(?:<=|>=|=<|=>|≤|≥|<|>|=)?\s*$'
       OR after <> '' AND after !~ '^\s*(?:%|[A-Za-zµμ]{0,6}/[A-Za-zµμ][A-Za-z0-9./]{0,12}|[mµμunpk]?g|[mc]m|m[lL]|s)?\s*$'
       OR strpos(number, ',') > 0 AND number ~ '^[-+]?[1-9][0-9]{0,2},[0-9]{3}(?![0-9])'
       OR length(number) > 30 AND number ~ '[0-9]{31}' THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY[substring(nullif(before, '') FROM '\S+'), number, substring(nullif(after, '') FROM '\S+')];
END $$;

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

-- A part that amends a staged one holds only the rows that differ, and takes that one's id when it is staged.
ALTER TABLE detl.part ADD amends integer;

-- The records of the amended part that are not kept.
CREATE TABLE detl.gone_record (
    part integer NOT NULL REFERENCES detl.part ON DELETE CASCADE,
    record bigint NOT NULL
);
CREATE INDEX ON detl.gone_record (part);

-- A piece of a large CSV file. For each of its lines: the lower 32 bits of its record's number, and 8 bytes of digest.
CREATE TABLE detl.part_lines (
    part integer,
    first_record bigint,
    first_line bigint NOT NULL,
    records bigint[] NOT NULL,
    digests bytea NOT NULL,
    PRIMARY KEY (part, first_record)
);
ALTER TABLE detl.part_lines ALTER records SET STORAGE EXTERNAL, ALTER digests SET STORAGE EXTERNAL;

-- In place of a foreign key, since assignments store their lines before there is a part.
CREATE FUNCTION detl.drop_part_lines() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM detl.part_lines
    WHERE part = (to_jsonb(OLD) ->> TG_ARGV[0])::integer AND NOT EXISTS (SELECT FROM detl.part WHERE id = part);
    RETURN NULL;
END
$$;
CREATE TRIGGER drop_lines AFTER DELETE ON detl.part FOR EACH ROW EXECUTE FUNCTION detl.drop_part_lines('id');
CREATE TRIGGER drop_lines AFTER DELETE ON detl.slice FOR EACH ROW EXECUTE FUNCTION detl.drop_part_lines('part');

-- Where a record now stands in its file. `stored` is where it stood when it was read. The editor's preview calls it too.
CREATE FUNCTION detl.line_of(record bigint, stored bigint) RETURNS bigint
LANGUAGE sql STABLE STRICT PARALLEL SAFE SECURITY DEFINER
RETURN coalesce((
    SELECT first_line + width_bucket(record & 4294967295, records) - 1
    FROM detl.part_lines
    WHERE part = (record >> 32)::integer AND first_record <= record & 4294967295
    ORDER BY first_record DESC
    LIMIT 1
), stored);

-- Whether a text can be a code: each of its words is listed, ends as no name does, or is an abbreviation and no name.
CREATE FUNCTION detl.is_code(value text, listed jsonb, names jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    part text;
    word text;
    has_gap boolean;
BEGIN
    IF listed ? lower(translate(btrim(value), 'ÄÖÜÉ', 'äöüé') COLLATE "C") THEN
        RETURN true;
    ELSIF length(value) < 5 AND btrim(value, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ') = '' THEN
        RETURN NOT names ? lower(value COLLATE "C");
    ELSIF length(value) > 255 THEN
        RETURN false;
    END IF;
    has_gap := value COLLATE "C" ~ '[\s,^\u00a0]';
    FOREACH part IN ARRAY regexp_split_to_array(value COLLATE "C", '[\s,^\u00a0]+') LOOP
        -- A change of a protein or of DNA in HGVS's notation, a code of ICD-10-PCS, or a hexadecimal id.
        CONTINUE WHEN part COLLATE "C" ~ '^([A-Z]{2}_[0-9.]+:)?(p\.\(?([A-Z][a-z]{2}|[0-9_*=]|del|dup|ins|fs|ext)+\)?|[cgmn]\.([0-9_*+>=ACGT-]|del|dup|ins|inv)+)$'
                      OR part COLLATE "C" ~ '^[0-9][0-9A-HJ-NP-Z]{6}$' OR part COLLATE "C" ~* '^(urn:uuid:)?[0-9a-f-]{12,}$';
        FOR word IN SELECT (regexp_matches(
            part COLLATE "C", '([A-Za-z\u00c0-\u00d6\u00d8-\u03bb\u03bd-\u1fff\u2c00-\U0010ffff]+)', 'g'
        ))[1] LOOP
            CONTINUE WHEN word ~ '^[A-Za-z]$' OR listed ? lower(translate(word, 'ÄÖÜÉ', 'äöüé') COLLATE "C")
                          OR word COLLATE "C" ~* '..(ations?|ections?|olog(y|ie)|emia|itis|scopy|skopie|ectomy|graphy|therap(y|ie)|cytes|zyten|globin)$';
            IF word COLLATE "C" ~ '[^A-Za-z]|[A-Z]([a-z]{3}|[aeiouy][a-z]|[a-z][aeiouy])|[AEIOUY][a-z]{2}'  -- can be spoken
               OR length(word) > 4 OR names ? lower(word COLLATE "C")
               OR has_gap AND (part !~ '[0-9]' OR length(word) > 3) THEN
                RETURN false;
            END IF;
        END LOOP;
    END LOOP;
    RETURN true;
END $$;

-- Why a task or a command last failed, also before there is a run and after its publish. `name` is that of the run.
CREATE TABLE detl.failure (
    partner text,
    name text,
    step text,
    error text NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (partner, name, step)
);

-- The published files that have left staging since the partner's last publish.
CREATE TABLE detl.left_part (
    partner text,
    feed text,
    path text,
    shown text NOT NULL,
    records bigint NOT NULL,
    PRIMARY KEY (partner, feed, path)
);

CREATE OR REPLACE VIEW detl.quality_result AS
SELECT run, r.name AS check_name, r.table AS table_name, nullif(r.field, '') AS field_name, r.status, r.violated,
       r.among, r.threshold, nullif(r.reason, '') AS reason, nullif(r.concepts, '') AS concept_ids
FROM detl.run_quality, jsonb_to_recordset(results) AS r (
    name text, "table" text, field text, status text, violated bigint, among bigint, threshold numeric, reason text, concepts text
);
