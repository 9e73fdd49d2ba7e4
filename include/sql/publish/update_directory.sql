-- Makes a directory's entries for some keys what is claimed, and notes the keys that now lead elsewhere.
WITH gone AS (
    DELETE FROM {directory} AS n
    WHERE {among} AND NOT EXISTS (
        SELECT FROM {claims} AS c
        WHERE (c.name, c.occurrence, c._key, c.id, c.target, c.n, c.person)
            = (n.name, n.occurrence, n._key, n.id, n.target, n.n, n.person)
    )
    RETURNING name, _key
), come AS (
    INSERT INTO {directory}
    SELECT c.* FROM {claims} AS c
    WHERE NOT EXISTS (
        SELECT FROM {directory} AS n
        WHERE (c.name, c.occurrence, c._key, c.id, c.target, c.n, c.person)
            = (n.name, n.occurrence, n._key, n.id, n.target, n.n, n.person)
    )
    RETURNING name
)
INSERT INTO {moved} SELECT *, {scope} FROM (TABLE gone UNION SELECT name, NULL FROM come) AS names
