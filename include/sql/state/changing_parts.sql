-- The parts that a delivery is compared with. A feed may have millions of batches, of which the last hundred will do.
WITH changing AS (
    SELECT feed, bool_or(state = 'leaving') AS shrinks FROM detl.part
    WHERE partner = %(partner)s AND feed = ANY (%(feeds)s) AND state <> 'staged' GROUP BY feed
)
SELECT id FROM changing, LATERAL (
    SELECT id FROM detl.part WHERE partner = %(partner)s AND feed = changing.feed AND state <> 'staged'
    UNION
    SELECT id FROM detl.part WHERE partner = %(partner)s AND feed = changing.feed AND file <> '{{}}'
    UNION (
        SELECT id FROM detl.part WHERE partner = %(partner)s AND feed = changing.feed AND state = 'staged'
        ORDER BY id DESC LIMIT CASE WHEN NOT shrinks THEN 100 END
    )
) AS parts
