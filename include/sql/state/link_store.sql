-- Stores the links and pairs that were found anew.
DELETE FROM detl.link WHERE own_id IN (SELECT own_id FROM {moves});
INSERT INTO detl.link SELECT own_id, partner, person_id FROM {moves} WHERE is_linked;
DELETE FROM detl.link_pair WHERE own_id IN (TABLE {reached});
INSERT INTO detl.link_pair TABLE {pairs};
DELETE FROM detl.link_tie WHERE own_id IN (TABLE {reached});
INSERT INTO detl.link_tie TABLE {ties} UNION ALL SELECT other_id, own_id FROM {ties};
