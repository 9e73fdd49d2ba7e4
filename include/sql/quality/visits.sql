SELECT visit_occurrence_id AS id, min(visit_start_date)::date - {days} AS first, max(visit_end_date)::date + {days} AS last
FROM {visits} AS r
GROUP BY 1
