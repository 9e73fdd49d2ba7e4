-- Whose rows violate a check, by partner and rule, with a few of the oldest.
WITH violating AS (
    SELECT detl_partner, detl_rule, detl_run, detl_key, {id} AS id,
           row_number() OVER (PARTITION BY detl_partner, detl_rule ORDER BY detl_run, {id}) AS place
    FROM {source} WHERE {violates}
)
SELECT detl_partner AS partner, detl_rule AS rule, count(*) AS rows, min(detl_run) AS since,
       array_agg(id ORDER BY place) FILTER (WHERE place <= {most}) AS ids,
       array_agg(detl_key ORDER BY place) FILTER (WHERE place <= {most}) AS keys
FROM violating
GROUP BY 1, 2
ORDER BY 3 DESC, 1, 2
