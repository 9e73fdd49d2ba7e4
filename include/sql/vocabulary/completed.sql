-- A search's words, each completed to the commonest word of the vocabulary that begins so.
SELECT string_agg(coalesce((
    SELECT word FROM detl.concept_word
    WHERE word >= given AND word < given || chr(1114111) AND (word = given OR length(given) > 2 AND given !~ '[0-9]')
    ORDER BY word <> given, weight, word LIMIT 1
), given), ' ' ORDER BY n)
FROM (SELECT word COLLATE "C", n FROM unnest(detl.words(%s)) WITH ORDINALITY AS words (word, n)) AS words (given, n)
