-- The patients that changed, those with a value whose weight did, and all who were tied to these.
-- A count's class is the number of its digits in base 4.
WITH changed AS (
    TABLE {patients}
    UNION SELECT own_id FROM detl.link_key WHERE key = ANY (ARRAY(
        SELECT key FROM {counts} WHERE before > 0 AND after > 0 AND CASE
            WHEN kind = 'c' THEN (length(ltrim(before::bit(32)::text, '0')) + 1) / 2 <> (length(ltrim(after::bit(32)::text, '0')) + 1) / 2
            WHEN kind IN ('x', 'p') THEN (before > {crowd}) <> (after > {crowd})
        END
    ))
)
TABLE changed
UNION SELECT other_id FROM detl.link_tie WHERE own_id = ANY (ARRAY(TABLE changed))
UNION SELECT unnest(ARRAY[own_id, other_id]) FROM (
    (TABLE {decisions} EXCEPT TABLE detl.link_decision) UNION (TABLE detl.link_decision EXCEPT TABLE {decisions})
) AS decided
