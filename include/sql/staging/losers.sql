-- The records that rules must not see: all but the newest version of a key, and that one too if it is a delete.
-- A version without a time counts as no older than those placed before it.
WITH versions AS (
    SELECT {key}, _record, min(_line) AS _line, min(_gone) AS _gone, min({updated}) AS _updated,
           array_agg(ROW({content}, _gone)::text ORDER BY ROW({content})::text) AS _content
    FROM {rows}
    WHERE ({key}) IN (TABLE pg_temp.contested)
    GROUP BY {key}, _record
), placed AS (
    SELECT versions.*, _delivery, row_number() OVER by_place AS _place,
           coalesce(_updated, max(_updated) OVER by_place) AS _time
    FROM versions
    JOIN (SELECT id AS _part, delivery AS _delivery, path AS _path FROM detl.part) AS part ON _part = _record >> 32
    WINDOW by_place AS (PARTITION BY {key} ORDER BY _delivery, _path, _record)
), ranked AS (
    SELECT _record, _line, _gone, row_number() OVER newest_first = 1 AS _wins,
           _content = first_value(_content) OVER newest_first AS _is_same,
           _delivery = first_value(_delivery) OVER newest_first AS _is_rival,
           _updated IS NOT NULL AND first_value(_updated) OVER newest_first IS NULL AS _dates_winner
    FROM placed
    WINDOW newest_first AS (PARTITION BY {key} ORDER BY _time DESC NULLS LAST, _place DESC)
)
SELECT _record, _line, _is_rival AND NOT _wins AS _is_rival, _wins OR _dates_winner AS _is_needed,
       coalesce(_gone, CASE WHEN _is_same THEN 'duplicate' ELSE 'superseded' END) AS _outcome
FROM ranked
WHERE NOT _wins OR _gone IS NOT NULL
