-- Counts as moved all keys of the patients whose marks or keys have changed.
INSERT INTO {moved} (name, scope)
SELECT name, 'person' FROM {directory}
WHERE _key IN (
    {remarked}
    UNION SELECT _key FROM {moved}
    UNION SELECT _key FROM {directory} WHERE name IN (SELECT name FROM {moved})
)
EXCEPT SELECT name, scope FROM {moved}
