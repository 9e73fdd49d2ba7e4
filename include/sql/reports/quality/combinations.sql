-- Counts for the checks on a table's concepts and source values, from the combinations of them that occur.
-- The vocabulary is large, so only the concepts in use are read, and only once.
WITH combinations AS MATERIALIZED (
    SELECT {owner} AS owner, {columns}, sum({weight}) AS n FROM {source} GROUP BY 1, {columns}
), ids AS (
    SELECT DISTINCT unnest(ARRAY[{ids}]::bigint[]) FROM combinations
), used AS MATERIALIZED (
    SELECT DISTINCT ON (concept_id) concept_id, domain_id, concept_class_id, standard_concept, invalid_reason
    FROM {concepts} AS r
    WHERE concept_id {is_used}
    ORDER BY 1, 2, 3, 4, 5
)
{counting}
