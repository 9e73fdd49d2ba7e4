-- For each delivery, the first of the rows that lose to someone else's row with the same key, how many do, and how
-- many lose to other values.
SELECT DISTINCT ON (delivery) loser, winner, line, winners_line, strangers, losers
FROM (
    SELECT pairs.*, lost._record, judged.is_stranger,
           detl.line_of(lost._record, lost._line) AS line, detl.line_of(won._record, won._line) AS winners_line,
           count(*) OVER together AS losers, count(*) FILTER (WHERE is_stranger) OVER together AS strangers
    FROM (
        SELECT * FROM {shadow}
        WHERE _outcome = 'superseded' AND _record >> 32 IN (SELECT loser FROM (VALUES {pairs}) AS pairs (loser))
    ) AS lost
    JOIN {rows} AS won USING ({key})
    JOIN (VALUES {pairs}) AS pairs (loser, winner, delivery)
        ON pairs.loser = lost._record >> 32 AND pairs.winner = won._record >> 32,
    LATERAL (SELECT {is_stranger}) AS judged (is_stranger)
    WINDOW together AS (PARTITION BY pairs.delivery)
) AS rivals
WHERE is_stranger
ORDER BY delivery, _record
