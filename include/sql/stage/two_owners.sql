-- The first of the rows that lose to another patient's row with the same key, if several do and most losers are such.
-- In a log of changes, an event moves to another patient only now and then.
SELECT loser, winner, line, winners_line
FROM (
    SELECT lost._record >> 32 AS loser, won._record >> 32 AS winner, lost._record, moves,
           detl.line_of(lost._record, lost._line) AS line, detl.line_of(won._record, won._line) AS winners_line,
           count(*) OVER () AS losers, count(*) FILTER (WHERE moves) OVER () AS moved
    FROM {shadow} AS lost JOIN {rows} AS won USING ({key}), LATERAL (SELECT true = ANY (ARRAY[{patients}])) AS m (moves)
    WHERE (lost._record >> 32, won._record >> 32) IN (VALUES {pairs})
) AS rivals
WHERE moves AND moved > greatest(losers / 2, 1)
ORDER BY _record
LIMIT 1
