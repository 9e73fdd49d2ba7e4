-- What separates words. Digits and letters are words of their own.
CREATE FUNCTION detl.gap() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '\x01-/:-@[-`{-\u00bf\u2000-\u206f\u2212\u3000-\u3002';

-- A text's words, each in one spelling. No function here depends on a locale.
CREATE FUNCTION detl.split(value text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    spaced text := regexp_replace(' ' || regexp_replace(value COLLATE "C", '[0-9]+', ' \& ', 'g') || ' ', '[' || detl.gap() || ']+', ' ', 'g');
    pair text[];
BEGIN
    IF octet_length(spaced) > length(spaced) THEN
        spaced := translate(
            replace(replace(replace(regexp_replace(normalize(spaced, NFD), '[\u0300-\u036f]', '', 'g'), 'ß', 'ss'), 'æ', 'ae'), 'Æ', 'ae'),
            'ØøŁłĐđıАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩς',
            'oollddiабвгдежзиклмнопрстуфхцчшщъыьэюяαβγδεζηθικλμνξοπρστυφχψωσ'
        );
    END IF;
    spaced := lower(spaced COLLATE "C");
    IF spaced COLLATE "C" ~ '[aou]e|street|road|lane|drive|boulevard|court|place|terrace|circle|way |th |st |strasse' THEN
        FOREACH pair SLICE 1 IN ARRAY ARRAY[
            [' street ', ' st '], [' avenue ', ' ave '], [' road ', ' rd '], [' lane ', ' ln '], [' drive ', ' dr '],
            [' boulevard ', ' blvd '], [' court ', ' ct '], [' place ', ' pl '], [' terrace ', ' ter '], [' circle ', ' cir '],
            [' parkway ', ' pkwy '], [' highway ', ' hwy '], [' north ', ' n '], [' south ', ' s '], [' east ', ' e '],
            [' west ', ' w '], ['strasse ', 'str '], ['ae', 'a'], ['oe', 'o'], ['ue', 'u']
        ] LOOP
            spaced := replace(spaced, pair[1], pair[2]);
        END LOOP;
    END IF;
    RETURN string_to_array(substr(spaced, 2, greatest(length(spaced) - 2, 0)), ' ');
END $$;

-- A street and its number in one spelling, without the flat or the town that may follow. NULL if it has no number.
CREATE FUNCTION detl.plain_street(value text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN substring(
    array_to_string(detl.split(regexp_replace(
        value COLLATE "C", '([,#\n]|\m(apt|apartment|unit|suite|ste|floor|room|whg|wohnung)\M).*', '', 'i')), '')
    FROM '^(?=.*[0-9])(?=.*[^0-9]{3}).*');

-- The forms in which a patient's marked value is looked for: runs of words, without gaps and leading zeros.
CREATE FUNCTION detl.needles(value text, is_key boolean) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words text[] := detl.split(value);
    whole text := array_to_string(words, '');
    digits text := regexp_replace(whole, '[^0-9]+', '', 'g');
    found text[] := ARRAY[whole];
    kept text[] := '{}';
    street text;
BEGIN
    IF value ~ '^(19|20)[0-9]{2}-(0[1-9]|1[0-2])-[0-3][0-9]( |$)' THEN
        RETURN detl.date_needles(left(value, 10));
    ELSIF strpos(value, '@') > 1 THEN
        found := found || array_to_string(detl.split(split_part(value, '@', 1)), '');
    ELSIF digits = '' THEN
        found := found || CASE WHEN NOT is_key THEN words END;
    ELSIF value ~ '^[0-9]{5}-[0-9]{4}$' THEN
        found := found || left(digits, 5);
    ELSIF value ~ '^[0-9 ()./+-]+$' THEN  -- a phone number is often written without its prefixes
        found := found || CASE WHEN length(digits) > 9 AND NOT is_key THEN ARRAY[right(digits, 10), right(digits, 7)] END;
    ELSIF strpos(btrim(value), ' ') > 0 AND length(whole) - length(digits) > 5 THEN
        street := detl.plain_street(value);
        found := found || street || substring(regexp_replace(street, '[0-9]+[a-z]?$|^[0-9]+', '', 'g') FROM '.{7,}')
                 || CASE WHEN words[1] ~ '^[0-9]' AND length(words[2]) > 3 THEN words[1] || words[2] END;
    ELSIF cardinality(words) <= 4 THEN  -- a number with a prefix, or a name with a number
        found := found || ARRAY(SELECT word FROM unnest(words) AS word WHERE length(word) > 4 AND (word ~ '^[0-9]' OR NOT is_key));
    END IF;
    FOREACH whole IN ARRAY found LOOP
        whole := ltrim(whole, '0');
        IF whole <> ALL (kept || '{"",and,baby,boy,del,der,female,girl,infant,male,mrs,none,"null",patient,test,the,unbekannt,unknown,van,von}') THEN
            kept := kept || whole;
        END IF;
    END LOOP;
    RETURN kept;
END $$;

-- Whether a needle is long enough to be looked for inside a text.
CREATE FUNCTION detl.is_telling(needle text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN octet_length(needle) > 3 OR octet_length(needle) = 3 AND needle !~ '[0-9]';

-- A date as people write it.
CREATE FUNCTION detl.date_needles(day text) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(
    SELECT DISTINCT ltrim(form, '0')
    FROM string_to_array(day, '-') AS part,
         unnest(ARRAY[part[1], right(part[1], 2)]) AS y,
         unnest(ARRAY[part[2], ltrim(part[2], '0')] || string_to_array((ARRAY[
             'jan january januar', 'feb february februar', 'mar march marz', 'apr april', 'may mai', 'jun june juni',
             'jul july juli', 'aug august', 'sep sept september', 'oct october oktober', 'nov november', 'dec december dezember'
         ])[part[2]::integer], ' ')) AS m,
         unnest(ARRAY[part[3], ltrim(part[3], '0')] || CASE WHEN m > 'a' THEN ARRAY(
             SELECT ltrim(part[3], '0') || ending FROM unnest('{st,nd,rd,th}'::text[]) AS ending) END) AS d,
         unnest(ARRAY[m || d || y, d || m || y, part[1] || m || d, y || part[2] || part[3]]) AS form
);

CREATE FUNCTION detl.hashed(needle text, salt bytea) RETURNS bigint
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ('x' || encode(substr(sha256(salt || convert_to(needle, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint;

-- Marked values as the scan needs them, and no more: a line for each, with the hashes of its needles and of their beginnings.
CREATE DOMAIN detl.sealed AS text;

CREATE FUNCTION detl.seal(marked text[], is_key boolean, salt bytea) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    value text;
    needle text;
    line text;
    lines text;
BEGIN
    FOREACH value IN ARRAY marked LOOP
        CONTINUE WHEN value IS NULL OR length(value) NOT BETWEEN 1 AND 200;
        line := NULL;
        FOREACH needle IN ARRAY detl.needles(value, is_key) LOOP
            line := concat_ws(' ', line, detl.hashed(needle, salt) || ':' || CASE WHEN length(needle) > 5 THEN detl.hashed('^' || left(needle, 5), salt) ELSE 0 END);
        END LOOP;
        lines := nullif(concat_ws(chr(10), lines, line), '');
    END LOOP;
    RETURN lines;
END $$;

-- Every run of a short text's words, as a needle would spell it.
CREATE FUNCTION detl.runs(words text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    found text[] := '{}';
    run text;
BEGIN
    FOR head IN 1 .. least(cardinality(words), 40) LOOP
        run := '';
        FOR tail IN head .. least(cardinality(words), 40) LOOP
            run := run || words[tail];
            found := found || ltrim(run, '0');
        END LOOP;
    END LOOP;
    RETURN found;
END $$;

-- The places of the words that spell one of the needles. In a long text the last one may be cut off.
CREATE FUNCTION detl.places(words text[], needles bigint[], salt bytea) RETURNS integer[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    may_be_cut boolean := length(array_to_string(words, ' ')) >= 20;
    found integer[] := '{}';
    has_digit boolean;
    run text;
BEGIN
    FOR head IN 1 .. cardinality(words) LOOP
        run := '';
        has_digit := false;
        FOR tail IN head .. cardinality(words) LOOP
            run := run || words[tail];
            has_digit := has_digit OR ascii(words[tail]) <= 57;
            EXIT WHEN length(run) > 48 OR tail > head + 3 AND NOT has_digit;
            IF detl.hashed(ltrim(run, '0'), salt) = ANY (needles) AND detl.is_telling(ltrim(run, '0'))
               AND (tail <> head + 1 OR run !~ '^[0-9]{1,5}$')  -- not such as 120.5
               OR may_be_cut AND tail = cardinality(words) AND detl.hashed('^' || left(ltrim(run, '0'), 5), salt) = ANY (needles)
                  AND (tail = head OR run ~ '^[a-z]{0,4}[0-9]+$') THEN
                found := found || ARRAY(SELECT generate_series(head, tail));
            END IF;
        END LOOP;
    END LOOP;
    RETURN found;
END $$;

-- A text with a mark in place of some of its words.
CREATE FUNCTION detl.without_words(value text, places integer[], mark text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT string_agg(CASE WHEN n <> ALL (places) OR piece[2] = '' THEN piece[1] || piece[2]
                           WHEN n - 1 <> ALL (places) THEN piece[1] || mark END, '' ORDER BY n)
    FROM regexp_matches(value, format('([%1$s]*)([0-9]+|[^0-9%1$s]*)', detl.gap()), 'g') WITH ORDINALITY AS pieces (piece, n)
);

-- The whole text, if the value holds some of it and not all.
CREATE FUNCTION detl.uncut(value text, whole text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN strpos(lower(value COLLATE "C"), lower(whole COLLATE "C")) > 0 THEN NULL
            WHEN strpos(lower(value COLLATE "C"), lower(left(btrim(whole), 8) COLLATE "C")) > 0
                 OR length(value) >= 4 AND strpos(whole, value) > 0 THEN whole END;

-- Whether a text is on the list, or has only listed words and numbers that are too short to be anyone's.
CREATE FUNCTION detl.is_plain(value text, listed jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    lowered text;
    numbers text;
BEGIN
    IF length(value) > 255 THEN
        RETURN false;
    END IF;
    lowered := lower(translate(btrim(value), 'ÄÖÜÉ', 'äöüé') COLLATE "C");
    IF listed ? lowered THEN
        RETURN true;
    ELSIF NOT listed ?& string_to_array(btrim(regexp_replace(
        lowered, '[^a-z\u00c0-\u00d6\u00d8-\u03bb\u03bd-\u1fff\u2c00-\U0010ffff]+', ' ', 'g')), ' ') THEN
        RETURN false;
    ELSIF lowered !~ '[0-9]' THEN
        RETURN true;
    END IF;
    numbers := regexp_replace(
        lowered, '(19|20)[0-9]{2}-[01][0-9]-[0-3][0-9](t[0-9:.]{5,15}(z|[+-][0-9:]{5})?)?|^\s*[<>≤≥]=?\s*[0-9]{1,9}|[0-9]{1,5}000(?![0-9])'
        '|(?<![0-9.])[0-9]{1,6}\.[0-9]+(?![0-9]|\.[0-9])', '', 'g');
    RETURN numbers !~ '[0-9]{7}|(?<![0-9,])0[0-9]{3}|[0-9]{5}-[0-9]{4}(?![0-9])|[0-9]{3}-[0-9]{3}[1-9]|([0-9][^0-9]{0,2}){9}'
           OR numbers ~ '^[1-9][0-9]{3,5} ?- ?[1-9][0-9]{4,5}$';
END $$;

-- What rules a link out or bears it out, beside the match fields: each a label and a keyed hash.
ALTER TABLE detl.linkage$given ADD traits text[];

-- Whether a given name is what a ward calls a child who has none yet.
CREATE FUNCTION detl.is_newborn(given text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lower(given COLLATE "C") ~ '\m(baby|boy|girl|infant|newborn|twin|triplet|fetus|kind|junge|b[bg]|nb)\M|sgirl|sboy|^girl|^bebe$'
    OR detl.plain_text(given) ~ '^(baby|infant[abc]?$|newborn|neugeb|saugling|zwilling|(twin|boy|girl|male|female|mannlich|weiblich|madchen)+[abc123]?$)';

CREATE FUNCTION detl.traits(given text, further text, birth_date text, birth_order text, contacts text[], inner_key bytea, outer_key bytea)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(ARRAY(
    SELECT DISTINCT (label || ' ' || detl.pseudonym(label || ' ' || value, inner_key, outer_key)) COLLATE "C"
    FROM (
        SELECT kind.label || n, kind.value
        FROM (
            SELECT name, row_number() OVER (ORDER BY place) AS n
            FROM regexp_split_to_table(
                     concat_ws(' ', CASE WHEN detl.plain_given_name(given) IS NOT NULL THEN substring(btrim(given) FROM '\s.*') END, further),
                     '[\s.,-]+'
                 ) WITH ORDINALITY AS parts (part, place),
                 detl.plain_text(part) AS name
            WHERE name !~ '^(nmn|nmi|none|unknown|null|jr|sr|ii|iii|twin|zwilling)$'
        ) AS names, LATERAL (VALUES ('initial_', left(name, 1)), ('name_', substring(name FROM '..+'))) AS kind (label, value)
        UNION ALL
        SELECT 'given_start', left(detl.plain_given_name(given), 3)
        UNION ALL
        SELECT 'newborn', 'yes' WHERE detl.is_newborn(given)
        UNION ALL
        SELECT 'birth_month', substring(birth_date FROM '^\s*(?!190[01])[0-9]{4}-([0-9]{2})')
        UNION ALL
        SELECT 'birth_order', substring(birth_order FROM '[1-9]')
        UNION ALL
        SELECT 'contact', CASE WHEN contact ~ '^[0-9]{5}-?[0-9]{4}$' THEN left(plain, 5) WHEN plain ~ '^[0-9]{10,}$' THEN right(plain, 9)
                               ELSE coalesce(detl.plain_street(contact), plain) END
        FROM unnest(contacts) AS contact, array_to_string(detl.split(contact), '') AS plain
        WHERE length(plain) > 3 AND contact ~ '[1-8@]' AND plain !~ '^(.)\1*$|^12345|(.)\2{5}|5551212$|^(none|no(e?mail|reply)|unknown|declined|test|keine)'
    ) AS traits (label, value)
    WHERE value IS NOT NULL
    ORDER BY 1
), '{}');

CREATE OR REPLACE FUNCTION detl.plain_family_name(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substring(detl.plain_text(value) FROM
    '^(?!(?:z{0,3}test(?:patient|person|er|ing|fall|mann|frau)?|unknown|unk|unidentified|none|null|patient|anonym(?:ous|i[sz]ed|isiert)?'
    '|no(?:first|last)?name|nn|[fl]nu|doe|redacted|removed|masked|withheld|confidential|restricted|deidentified|dummy|sample|example|demo|donotuse'
    '|notavailable|notprovided|trauma|emergency|unbekannt|notfall|muster(?:mann|frau)?|x+|zz+.*|baby|infant|newborn)?[0-9]*$).*');

CREATE OR REPLACE FUNCTION detl.plain_given_name(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN NOT detl.is_newborn(value) THEN substring(detl.plain_family_name(value) FROM '^(?![a-z]$).*') END;

-- What is kept of an erased record, as keyed hashes, so that later deliveries are judged as if it were there.
CREATE TABLE detl.remnant (
    partner text NOT NULL,
    input text,  -- the staging table
    record bigint,  -- NULL where that is not known
    key uuid,  -- a newer record with this key replaces it
    updated timestamptz,
    kind text NOT NULL,
    patient uuid NOT NULL,
    facts text[] NOT NULL
);
CREATE INDEX ON detl.remnant (partner, record);

INSERT INTO detl.remnant (partner, kind, patient, facts)
SELECT partner, 'names', listed, array_agg(name::text) FROM detl.opt_out WHERE is_known GROUP BY partner, listed;

-- Each key of the patients who are kept out. Those of one patient have the same `patient`.
DELETE FROM detl.opt_out AS o USING detl.opt_out AS other
WHERE (other.partner, other.name) = (o.partner, o.name) AND other.listed < o.listed;
ALTER TABLE detl.opt_out DROP CONSTRAINT opt_out_pkey, DROP by_file, DROP is_known, DROP is_withdrawn,
    ADD is_listed boolean NOT NULL DEFAULT true,  -- and not only linked to someone who is
    ADD PRIMARY KEY (partner, name);
ALTER TABLE detl.opt_out RENAME listed TO patient;

DO $$
DECLARE
    erased regclass;
BEGIN
    FOR erased IN SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
                  WHERE schemaname IN (SELECT 'detl_' || partner FROM detl.run) AND tablename = 'erased$' LOOP
        EXECUTE format('ALTER TABLE %s ADD patient uuid', erased);
    END LOOP;
END
$$;

-- The path, or a label if the file may be named after its patient. NULL until that is judged.
ALTER TABLE detl.part ADD shown text COLLATE "C";
