-- The vocabulary, the code and what is known of it, behind some of a rule's concepts 0.
-- Each leads to the work table's row that won its key, and that to the same row with its codes.
-- A record can give a key several rows, as with several codings: the one with the winner's values counts.
SELECT DISTINCT ON (z.id) z.id, {texts}
FROM ({zeros}) AS z
LEFT JOIN ({winners}) AS w ON w._key = z._key AND w._occurrence = z._occurrence AND w._outcome IS NULL
LEFT JOIN ({probe}) AS p ON p._key = w._key AND p._record = w._record
ORDER BY z.id, ROW({stored})::text <> ROW({computed})::text, code, vocabulary, name
