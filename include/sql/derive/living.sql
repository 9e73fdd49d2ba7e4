-- The touched persons who stay, each with their patients and the first day that their birth date can mean.
SELECT person_id, detl_partner, coalesce(own_ids, ARRAY[person_id]::bigint[]) AS own_ids,
       coalesce(partners, ARRAY[detl_partner]) AS partners,
       make_date(least(greatest(year_of_birth, 1), 9999), least(greatest(month_of_birth, 1), 12), 1)
           + least(greatest(day_of_birth, 1), 31) - 1 AS born,
       died
FROM {person} AS person
LEFT JOIN (
    SELECT person_id, array_agg(own_id) AS own_ids, array_agg(partner) AS partners FROM {links}
    WHERE person_id IN (TABLE {touched}) GROUP BY person_id
) AS linked USING (person_id)
LEFT JOIN (
    SELECT person_id, max(death_date) AS died FROM {death} WHERE person_id IN (TABLE {touched}) GROUP BY person_id
) AS death USING (person_id)
WHERE person.person_id IN (TABLE {touched})  -- the column of USING is cast, so no index would serve it
  AND NOT EXISTS (SELECT FROM {doomed} WHERE target = 'person' AND _id = person_id)
