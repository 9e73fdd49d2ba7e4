-- Batches that follow each other on one day, each with the first and last of them. Failed ones are kept apart.
-- No group reaches across another run, since a report may have seen that one and not the batches after it.
WITH runs AS (
    SELECT id, started_at::date AS day, state = 'published' AS is_published,
           is_batch AND mode = 'incremental'
               AND id < max(id) OVER () AND id <> coalesce(max(id) FILTER (WHERE state = 'published') OVER (), 0)
               AND (id < {before} OR id NOT IN (SELECT run FROM detl.run_table)) AS is_foldable
    FROM detl.run WHERE partner = {partner}
), stretches AS (
    SELECT *, count(*) FILTER (WHERE is_foldable IS NOT TRUE) OVER (ORDER BY id) AS stretch FROM runs
)
SELECT id, min(id) OVER same AS heir, max(id) OVER same AS last, is_published
FROM stretches WHERE is_foldable
WINDOW same AS (PARTITION BY stretch, day, is_published)
