-- The files that have fewer records than at the partner's last publish, or are gone.
WITH was AS (
    SELECT * FROM detl.left_part WHERE partner = %(partner)s
), present AS (
    SELECT feed, path, sum(value::bigint)::bigint AS records
    FROM detl.part LEFT JOIN jsonb_each_text(counts -> 'records') ON true
    WHERE partner = %(partner)s AND state = 'staged' AND standing <> 'published'
    GROUP BY 1, 2
), added AS (
    SELECT feed, sum(records)::bigint AS records FROM present WHERE (feed, path) NOT IN (SELECT feed, path FROM was) GROUP BY 1
)
SELECT shown, was.records AS before, CASE WHEN present.path IS NOT NULL THEN coalesce(present.records, 0) END AS now,
       coalesce(added.records, 0) AS new
FROM was LEFT JOIN present USING (feed, path) LEFT JOIN added USING (feed)
WHERE coalesce(present.records, added.records, 0) < was.records
ORDER BY was.records - coalesce(present.records, 0) DESC, shown
