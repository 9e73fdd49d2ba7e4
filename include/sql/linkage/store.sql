DELETE FROM detl.link WHERE own_id IN (SELECT own_id FROM pg_temp.moves);
INSERT INTO detl.link SELECT own_id, partner, person_id FROM pg_temp.moves WHERE is_linked;
INSERT INTO pg_temp.patients SELECT unnest(ARRAY[own_id, former]) FROM pg_temp.moves;
DELETE FROM detl.link_pair WHERE own_id IN (TABLE pg_temp.reached);
INSERT INTO detl.link_pair TABLE pg_temp.link_pairs;
