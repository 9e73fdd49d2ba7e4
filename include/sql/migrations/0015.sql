-- Whether a needle is looked for inside a text. Two letters are a name, as Wu is and as Zoe is once respelled, unless they
-- are an everyday word, a title or a usual abbreviation.
CREATE OR REPLACE FUNCTION detl.is_telling(needle text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE octet_length(needle)
    WHEN 2 THEN needle COLLATE "C" ~ '^[a-z]{2}$' AND strpos(
        'ab am an as at be by da de do du el er es he if im in is it ja la me my no of on or so to um up us we zu '
        'dr fr hr ii iv jd jr md mr ms pt rn sr ct ln pl rd st ed ip op bp ca co na cm dl kg mg ml mm ', needle || ' '
    ) = 0
    WHEN 3 THEN needle !~ '[0-9]'
    ELSE octet_length(needle) > 3
END;
