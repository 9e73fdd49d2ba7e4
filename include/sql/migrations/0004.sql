-- Set where a run's replaced rows were erased with a patient, so that no report can follow its change.
ALTER TABLE detl.run ADD is_erased boolean NOT NULL DEFAULT false;

-- The patients who share a person. Any other patient's person_id is their own id.
ALTER TABLE detl.person DROP person_id;
CREATE TABLE detl.link (own_id bigint PRIMARY KEY, partner text NOT NULL, person_id bigint NOT NULL);
CREATE INDEX ON detl.link (person_id);

-- Each pair of patients that a pass or a decision linked, or that a pass left in doubt. own_id is the smaller.
CREATE TABLE detl.link_pair (
    own_id bigint,
    other_id bigint,
    is_linked boolean NOT NULL,
    matched_by text NOT NULL,
    doubt text,
    PRIMARY KEY (own_id, other_id)
);

-- The manual decisions that are applied.
CREATE TABLE detl.link_decision (own_id bigint NOT NULL, other_id bigint NOT NULL, is_link boolean NOT NULL);

-- What patients are matched by, as keyed hashes. person_id is the patient's own id.
CREATE TABLE detl.linkage$given (
    person_id bigint,
    member_id text COLLATE "C",
    ssn text COLLATE "C",
    given_name text COLLATE "C",
    family_name text COLLATE "C",
    birth_date text COLLATE "C",
    sex text COLLATE "C",
    name text COLLATE "C"
        GENERATED ALWAYS AS (left(given_name, 8) || left(family_name, 8) || left(birth_date, 8) || left(sex, 8)) STORED,
    detl_partner text,
    detl_rule text,
    detl_key uuid,
    detl_occurrence integer,
    detl_n smallint,
    detl_run bigint
);
CREATE INDEX ON detl.linkage$given (person_id);
CREATE INDEX ON detl.linkage$given (member_id) WHERE member_id IS NOT NULL;
CREATE INDEX ON detl.linkage$given (ssn) WHERE ssn IS NOT NULL;
CREATE INDEX ON detl.linkage$given (name) WHERE name IS NOT NULL;

-- Each match field in the one form that is compared. A placeholder is NULL. No function depends on a locale.
CREATE FUNCTION detl.plain_text(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(regexp_replace(
    lower(translate(replace(replace(replace(normalize(value, NFKD), 'ß', 'ss'), 'æ', 'ae'), 'Æ', 'ae'),
                    'ØøŁłĐđı', 'oollddi') COLLATE "C"),
    '[^a-z0-9\u0370-\u1fff\u3040-\U0002ffff]', '', 'g'), '');

CREATE FUNCTION detl.plain_member_id(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN detl.plain_text(value) ~ '[1-9]' AND detl.plain_text(value) !~ '^(9{4,}|1{4,}|12345(6(7(8(90?)?)?)?)?)$'
            THEN detl.plain_text(value) END;

-- A spreadsheet drops leading zeros. Numbers from 900 up are no SSNs, but taxpayer numbers stand in for them.
CREATE FUNCTION detl.plain_ssn(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(lpad(substring(detl.plain_text(value) FROM '^[0-9]{7,9}$'), 9, '0') FROM
    '^(?!000|666|...00|.....0000|123456789|987654321|078051120|219099999|1{9}|2{9}|3{9}|4{9}|5{9}|7{9}|8{9}|9{9}).*');

CREATE FUNCTION detl.plain_family_name(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(detl.plain_text(value) FROM
    '^(?!(?:unknown|unk|none|null|test|patient|anonymous|noname|unbekannt|x+|[0-9]+)$).*');

CREATE FUNCTION detl.plain_given_name(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(detl.plain_family_name(value) FROM
    '^(?!(?:[a-z]|(?:baby|infant|newborn|twin)?(?:boy|girl|male|female)?[ab12]?)$).*');

CREATE FUNCTION detl.plain_birth_date(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(replace(substring(value FROM '^\s*([0-9]{4}-?[0-9]{2}-?[0-9]{2})(?![0-9])'), '-', '') FROM
    '^(?!19000101|19010101)(?:19|20).*');

CREATE FUNCTION detl.plain_sex(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN detl.plain_text(value) IN ('m', 'male', 'mannlich', '8507') THEN 'm'
            WHEN detl.plain_text(value) IN ('f', 'female', 'w', 'weiblich', '8532') THEN 'f' END;

-- The patients who are kept out, by hashed keys: each one that is listed, with every other that names the same patient.
CREATE TABLE detl.opt_out (
    partner text,
    name uuid,
    listed uuid,
    by_file boolean NOT NULL,
    is_known boolean NOT NULL DEFAULT false,  -- a patient of this key has been met
    is_withdrawn boolean NOT NULL DEFAULT false,  -- no longer listed, and kept out until the source is read again
    PRIMARY KEY (partner, name, listed)
);
