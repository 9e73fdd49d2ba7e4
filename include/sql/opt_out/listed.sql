SELECT {hash} AS listed, min(patient) AS patient, min(line) AS line
FROM ({rows}) AS r
WHERE patient IS NOT NULL
GROUP BY 1
