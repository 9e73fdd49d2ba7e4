-- For each two parts, the first of the rows that lose to another patient's row with the same key.
-- Their birth dates differ, and so do at least half of the other traits that both have.
SELECT DISTINCT ON (1, 2) lost._record >> 32 AS loser, won._record >> 32 AS winner,
       detl.line_of(lost._record, lost._line) AS line, detl.line_of(won._record, won._line) AS winners_line
FROM {shadow} AS lost JOIN {rows} AS won USING ({key})
WHERE (lost._record >> 32, won._record >> 32) IN (VALUES {pairs}) AND true = ANY (ARRAY[{births}])
  AND (SELECT avg(differs::integer) FROM unnest(ARRAY[{traits}]) AS differs) >= 0.5
ORDER BY 1, 2, lost._record
