-- All counts of one scan, as a row each. Some are split by a value, or by the day on which their rows stop counting.
SELECT coalesce(owner, '') AS partner, name, coalesce(value, 0) AS value, coalesce(until, 'infinity') AS until, n
FROM (
    SELECT {owner} AS owner, unnest(string_to_array({names}, ' ')) AS name, unnest(ARRAY[{values}]::bigint[]) AS value,
           unnest(ARRAY[{days}]::date[]) AS until, unnest(ARRAY[{sums}]::bigint[]) AS n
    FROM {source}
    GROUP BY {groups}
) AS counted
WHERE n <> 0
