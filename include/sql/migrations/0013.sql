ALTER TABLE detl.linkage$given ADD postal_code text COLLATE "C", DROP name;
DROP INDEX detl.linkage$given_member_id_idx, detl.linkage$given_ssn_idx;
ALTER TABLE detl.link_pair ADD weight real, ADD agreement jsonb;

-- The keys by which patients are found and values are counted. state/link_keys.sql says what the kinds are.
CREATE TABLE detl.link_key (key bigint NOT NULL, own_id bigint NOT NULL, kind "char" NOT NULL, partner text NOT NULL);
CREATE INDEX ON detl.link_key (key);
CREATE INDEX ON detl.link_key (own_id);
CREATE TABLE detl.link_count (key bigint PRIMARY KEY, holders integer NOT NULL, kind "char" NOT NULL);
CREATE INDEX ON detl.link_count (kind) WHERE kind = 's';

-- The pairs of patients who bear on each other's links, each in both orders.
CREATE TABLE detl.link_tie (own_id bigint NOT NULL, other_id bigint NOT NULL);
CREATE INDEX ON detl.link_tie (own_id);

-- The secret under which partners make tokens, in the form of detl.secret. `name` is that of its connection.
CREATE TABLE detl.network_secret (name text PRIMARY KEY, inner_key bytea NOT NULL, outer_key bytea NOT NULL);

CREATE FUNCTION detl.plain_postal_code(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(ltrim(regexp_replace(detl.plain_text(value), '^([0-9]{5})[0-9]{4}$', '\1'), '0') FROM
    '^(?!9+$|12345$)(?=.*[0-9]).{3,10}$');

CREATE FUNCTION detl.without_umlauts(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(replace(replace(value, 'ae', 'a'), 'oe', 'o'), 'ue', 'u');

-- NULL for a name that is not common.
CREATE FUNCTION detl.full_names(name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN :full_names::jsonb -> name;

CREATE FUNCTION detl.unless_token(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(value, 'detl1.secret-') = 0 THEN value END;

-- For each field, short hashes of its value and then of the forms near it. Two values are near if they share one.
-- A given name keeps its first letter, since twins' names often rhyme.
CREATE FUNCTION detl.likenesses(
    member_id text, ssn text, given text, family text, birth_date text, postal_code text, inner_key bytea, outer_key bytea
) RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    fields text[] := '{member_id,ssn,given_name,family_name,birth_date,postal_code}';
    plain text[] := ARRAY[
        detl.plain_member_id(member_id), detl.plain_ssn(ssn), detl.plain_given_name(given),
        detl.plain_family_name(family), detl.plain_birth_date(birth_date), detl.plain_postal_code(postal_code)
    ];
    full_names jsonb := detl.full_names(plain[3]);
    found text[] := '{}';
    forms text[];
    kind text;
    value text;
    word text;
BEGIN
    FOR n IN 1..6 LOOP
        CONTINUE WHEN plain[n] IS NULL;
        kind := CASE WHEN n IN (3, 4) THEN 'name' ELSE fields[n] END || ' ';
        value := CASE WHEN n IN (3, 4) THEN detl.without_umlauts(plain[n]) ELSE plain[n] END;
        forms := '{}';
        IF length(value) BETWEEN 4 AND 24 THEN
            FOR place IN (n = 3)::integer + 1..length(value) LOOP
                forms := forms || overlay(value PLACING '' FROM place FOR 1);
            END LOOP;
        END IF;
        IF n = 5 THEN
            forms := forms || (left(value, 4) || right(value, 2) || substr(value, 5, 2));
        ELSIF n = 3 AND btrim(given) LIKE '% %' OR n = 4 AND translate(family, '-', ' ') LIKE '% %' THEN
            FOREACH word IN ARRAY CASE n WHEN 3 THEN ARRAY[split_part(btrim(given), ' ', 1)] ELSE string_to_array(translate(family, '-', ' '), ' ') END LOOP
                forms := forms || substring(detl.without_umlauts(detl.plain_text(word)) FROM '^(?!(?:v[ao]n|de[lnr]|l[ao]s)$).{3,}');
            END LOOP;
        END IF;
        found := found || ('near_' || fields[n] || ' ' || left(detl.pseudonym(kind || value, inner_key, outer_key), 8) || coalesce((
            SELECT string_agg(DISTINCT left(detl.pseudonym(kind || form, inner_key, outer_key), 8) COLLATE "C", '')
            FROM unnest(forms) AS form
        ), ''));
    END LOOP;
    IF full_names IS NOT NULL THEN
        found := found || ('common_name ' || detl.pseudonym('common_name yes', inner_key, outer_key)) || ARRAY(
            SELECT 'full_name ' || detl.pseudonym('full_name ' || name, inner_key, outer_key)
            FROM jsonb_array_elements_text(full_names) AS name
        );
    END IF;
    RETURN found;
END $$;

-- All that a row is matched by beside its fields' own hashes. A token has its facts in it.
-- With the network's secret, the identifiers that came in clear also give the facts that their tokens would have.
CREATE FUNCTION detl.match_facts(
    identifiers text[], birth_date text, birth_order text, contacts text[],
    inner_key bytea, outer_key bytea, network_inner bytea, network_outer bytea
) RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    member_id text := detl.unless_token(identifiers[1]);
    ssn text := detl.unless_token(identifiers[2]);
    given text := detl.unless_token(identifiers[3]);
    family text := detl.unless_token(identifiers[4]);
    postal_code text := detl.unless_token(identifiers[5]);
    further text := detl.unless_token(identifiers[6]);
    found text[];
BEGIN
    IF strpos(array_to_string(identifiers, ' ') || coalesce(contacts::text, ''), 'detl1.secret-') > 0 THEN
        found := ARRAY(
            SELECT DISTINCT fact[1] || ' ' || fact[2]
            FROM (SELECT unnest(identifiers), true UNION ALL SELECT unnest(contacts), false) AS cells (cell, is_field),
                 regexp_matches(cell, '\.([a-z_0-9]+)-([0-9a-f]{8,})', 'g') AS fact
            WHERE detl.unless_token(cell) IS NULL AND (is_field OR fact[1] IN ('contact', 'secret')) ORDER BY 1
        );
        contacts := ARRAY(SELECT detl.unless_token(cell) FROM unnest(contacts) AS cell);
    END IF;
    found := found || detl.traits(given, further, birth_date, birth_order, contacts, inner_key, outer_key)
             || detl.likenesses(member_id, ssn, given, family, birth_date, postal_code, inner_key, outer_key);
    IF network_inner IS NULL THEN
        RETURN nullif(found || CASE WHEN coalesce(ssn, given, family) IS NOT NULL THEN '{secret none}'::text[] END, '{}');
    END IF;
    RETURN nullif(found || detl.traits(given, further, NULL, NULL, contacts, network_inner, network_outer)
        || detl.likenesses(member_id, ssn, given, family, NULL, postal_code, network_inner, network_outer) || ARRAY(
            SELECT field || ' ' || detl.pseudonym(field || ' ' || value, network_inner, network_outer)
            FROM (VALUES ('member_id', detl.plain_member_id(member_id)), ('ssn', detl.plain_ssn(ssn)),
                         ('given_name', detl.plain_given_name(given)), ('family_name', detl.plain_family_name(family)),
                         ('postal_code', detl.plain_postal_code(postal_code))) AS fields (field, value)
            WHERE value IS NOT NULL
        ), '{}');
END $$;
