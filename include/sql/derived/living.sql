-- The touched persons who stay, each with the first day that their birth date can mean.
SELECT person_id,
       make_date(least(greatest(year_of_birth, 1), 9999), least(greatest(month_of_birth, 1), 12), 1)
           + least(greatest(day_of_birth, 1), 31) - 1 AS born
FROM {person} AS person
WHERE person_id IN (TABLE pg_temp.touched)
  AND NOT EXISTS (SELECT FROM pg_temp.doomed WHERE target = 'person' AND _id = person_id)
