-- What is new about the links and pairs that were found anew, before they are stored.
SELECT count(*) FILTER (WHERE NOT was_linked) AS linked, count(*) FILTER (WHERE NOT is_linked) AS unlinked, (
    SELECT count(*) FROM (
        SELECT own_id, other_id, is_linked, doubt FROM {pairs} WHERE doubt IS NOT NULL
        EXCEPT SELECT own_id, other_id, is_linked, doubt FROM detl.link_pair WHERE own_id IN (TABLE {reached})
    ) AS new
) AS new_doubts
FROM {moves}
