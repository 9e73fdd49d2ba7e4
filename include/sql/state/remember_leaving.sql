-- Notes the size of a feed's published files that are about to leave staging.
INSERT INTO detl.left_part
SELECT partner, feed, path, shown, (SELECT coalesce(sum(value::bigint), 0) FROM jsonb_each_text(counts -> 'records'))
FROM detl.part
WHERE partner = %s AND feed = %s AND (state, standing) = ('leaving', 'published') AND file <> '{{}}' AND shown IS NOT NULL
ON CONFLICT DO NOTHING
