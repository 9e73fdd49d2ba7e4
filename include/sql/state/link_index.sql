-- Stores some patients' keys, and the new counts.
DELETE FROM detl.link_key AS old WHERE own_id IN (TABLE {patients})
    AND NOT EXISTS (SELECT FROM {keys} AS new WHERE (new.key, new.own_id) = (old.key, old.own_id));
INSERT INTO detl.link_key
SELECT * FROM (TABLE {keys} EXCEPT SELECT * FROM detl.link_key WHERE own_id IN (TABLE {patients})) AS new ORDER BY key;
DELETE FROM detl.link_count WHERE key IN (SELECT key FROM {counts} WHERE after = 0);
INSERT INTO detl.link_count SELECT key, after, kind FROM {counts} WHERE after > 0 ORDER BY key
ON CONFLICT (key) DO UPDATE SET holders = excluded.holders
