-- The first of the rows that lose to someone else's row with the same key, how many do, and how many lose to other values.
SELECT loser, winner, line, winners_line, strangers, losers
FROM (
    SELECT lost._record >> 32 AS loser, won._record >> 32 AS winner, lost._record, is_stranger,
           detl.line_of(lost._record, lost._line) AS line, detl.line_of(won._record, won._line) AS winners_line,
           count(*) OVER () AS losers, count(*) FILTER (WHERE is_stranger) OVER () AS strangers
    FROM (
        SELECT * FROM {shadow}
        WHERE _outcome = 'superseded' AND _record >> 32 IN (SELECT loser FROM (VALUES {pairs}) AS pairs (loser))
    ) AS lost
    JOIN {rows} AS won USING ({key}), LATERAL (SELECT {is_stranger}) AS judged (is_stranger)
    WHERE (lost._record >> 32, won._record >> 32) IN (VALUES {pairs})
) AS rivals
WHERE is_stranger
ORDER BY _record
LIMIT 1
