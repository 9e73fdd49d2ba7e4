-- Gives each of some names a cohort. An insert that met a conflict would use up an id at each refresh.
WITH back AS (
    UPDATE detl.cohort SET has_file = true WHERE name = ANY (%(names)s) AND NOT has_file
)
INSERT INTO detl.cohort (name)
SELECT name FROM unnest(%(names)s::text[]) AS new (name) WHERE name NOT IN (SELECT name FROM detl.cohort)
