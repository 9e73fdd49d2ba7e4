-- The records that rules must not see: all but the newest version of a key, and that one too if it is a delete.
-- A higher version number counts as no older than a lower one, unless that one's time is beyond its horizon: then the
-- numbers have started anew. A version without a time or a number counts as no older than those placed before it.
-- So the last version without a time is needed even if it loses: one that arrives late may yet be placed before it.
WITH versions AS (
    SELECT {key}, _record, min(_line) AS _line, min(_gone) AS _gone,
           min({updated}) AS _updated, min({number}) AS _number, min({origin}) AS _origin, min({sent}) AS _sent,
           sum(hashtextextended(ROW({content}, _gone)::text, 0)) AS _content
    FROM {rows}
    WHERE ({key}) IN (TABLE {contested})
    GROUP BY {key}, _record
), numbered AS (
    SELECT versions.*, _delivery, _rank, {horizon} AS _horizon,
           array_agg(_updated) FILTER (WHERE _number IS NOT NULL) OVER lower_numbers AS _lower_times
    FROM versions
    JOIN (
        SELECT id AS _part, delivery AS _delivery, rank AS _rank, read_at AS _read_at FROM ({parts}) AS parts
    ) AS part ON _part = _record >> 32
    WINDOW lower_numbers AS (
        PARTITION BY {key} ORDER BY _number GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
), placed AS (
    SELECT numbered.*, row_number() OVER by_place AS _place,
           coalesce(_number, max(_number) OVER by_place) AS _height,
           CASE WHEN _number IS NULL OR _lower_times IS NULL THEN coalesce(_updated, max(_updated) OVER by_place)
                ELSE greatest(
                    coalesce(_updated, max(_updated) OVER by_place),
                    (SELECT max(_lower) FROM unnest(_lower_times) AS _lower WHERE (_lower > _horizon) IS NOT TRUE)
                ) END AS _time
    FROM numbered
    WINDOW by_place AS (PARTITION BY {key} ORDER BY _sent, _delivery, _rank, _record)
), ranked AS (
    SELECT _record, _line, _gone, _origin, row_number() OVER newest_first = 1 AS _wins,
           first_value(_record) OVER newest_first AS _winner,
           first_value(_line) OVER newest_first AS _winners_line,
           first_value(_origin) OVER newest_first AS _winners_origin,
           _content = first_value(_content) OVER newest_first AS _is_same,
           _delivery = first_value(_delivery) OVER newest_first AS _is_rival,
           _time IS NOT DISTINCT FROM first_value(_time) OVER newest_first
               AND _height IS NOT DISTINCT FROM first_value(_height) OVER newest_first AS _lost_by_place,
           _updated > coalesce(first_value(_updated) OVER newest_first, '-infinity')
               OR _number IS NOT NULL AND first_value(_number) OVER newest_first IS NULL AS _dates_winner,
           _place = max(_place) FILTER (WHERE _updated IS NULL) OVER (PARTITION BY {key}) AS _may_return
    FROM placed
    WINDOW newest_first AS (PARTITION BY {key} ORDER BY _time DESC NULLS LAST, _height DESC NULLS LAST, _place DESC)
)
SELECT _record, _line, _winner, _winners_line, _is_rival AND NOT _wins AS _is_rival,
       (_wins OR _dates_winner OR _may_return) IS TRUE AS _is_needed, _lost_by_place AND NOT _is_same AS _lost_by_place,
       _origin, _winners_origin, _is_same,
       coalesce(_gone, CASE WHEN _is_same THEN 'duplicate' ELSE 'superseded' END) AS _outcome
FROM ranked
WHERE NOT _wins OR _gone IS NOT NULL
