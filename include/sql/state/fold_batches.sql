-- Adds up each group of batches in its first. That takes the times and the rules' counts of the last.
UPDATE detl.run SET (last_batch, is_forgotten, error, source_time, watermark, seen_at, published_at, extract_date) =
    (coalesce(last.last_batch, last.id), true, last.error, last.source_time, last.watermark, last.seen_at,
     last.published_at, last.extract_date)
FROM {heirs} AS h JOIN detl.run AS last ON last.id = h.last
WHERE run.id = h.id AND h.id = h.heir AND (run.last_batch IS NULL OR h.id < h.last);
DELETE FROM detl.touched_person WHERE run = ANY (ARRAY(SELECT id FROM {heirs}));
DELETE FROM detl.replaced_row WHERE run = ANY (ARRAY(SELECT id FROM {heirs}));
DELETE FROM {heirs} WHERE heir = last;

INSERT INTO detl.run_table
SELECT heir, target, sum(created), sum(updated), sum(deleted) FROM detl.run_table JOIN {heirs} ON id = run GROUP BY 1, 2
ON CONFLICT (run, target) DO UPDATE SET (created, updated, deleted) = (excluded.created, excluded.updated, excluded.deleted);
INSERT INTO detl.run_input
SELECT heir, input, jsonb_object_agg(key, total)
FROM (
    SELECT heir, input, key, sum(value::bigint) AS total
    FROM detl.run_input JOIN {heirs} ON id = run AND is_published, jsonb_each_text(counts) GROUP BY 1, 2, 3
) AS sums GROUP BY 1, 2
ON CONFLICT (run, input) DO UPDATE SET counts = excluded.counts;

DELETE FROM detl.run_rule USING {heirs} WHERE run = id AND id = heir;
UPDATE detl.run_rule SET run = heir FROM {heirs} WHERE run = id AND id = last;
DELETE FROM detl.run_rejection USING {heirs} WHERE run = id AND id = heir;
UPDATE detl.run_rejection SET run = heir FROM {heirs} WHERE run = id AND id = last;
DELETE FROM detl.run_terminology USING {heirs} WHERE run = id AND id = heir;
UPDATE detl.run_terminology SET run = heir FROM {heirs} WHERE run = id AND id = last;
DELETE FROM detl.run_quality USING {heirs} AS h
WHERE run = h.id AND EXISTS (SELECT FROM detl.run_quality AS q JOIN {heirs} ON id = q.run WHERE heir = h.heir AND id > h.id);
UPDATE detl.run_quality SET run = heir FROM {heirs} WHERE run = id AND id <> heir;
UPDATE detl.run_problem SET run = heir
FROM (
    SELECT heir, min(p.id) AS first, min(p.run) AS of_run
    FROM detl.run_problem AS p JOIN {heirs} AS h ON h.id = p.run GROUP BY heir, severity, file, line, place, message
) AS kinds
WHERE (run, id) = (of_run, first) AND run <> heir;
UPDATE detl.run_remap SET run = heir FROM {heirs} WHERE run = id AND id <> heir;
UPDATE detl.part SET run = heir FROM {heirs} AS h WHERE run = h.id AND h.id <> heir;
UPDATE detl.cohort_move SET run = heir FROM {heirs} WHERE run = id AND id <> heir;
UPDATE detl.cohort_person SET entered_run = heir FROM {heirs} WHERE entered_run = id AND id <> heir;
DELETE FROM detl.run WHERE id IN (SELECT id FROM {heirs} WHERE id <> heir)
