-- The rows that differ. A person's outdated and new ones are paired off; what is left over is deleted or created.
WITH fresh AS (
    SELECT fresh.*, living.detl_partner FROM ({fresh}) AS fresh JOIN pg_temp.living USING (person_id)
), old AS (
    SELECT {id} AS _id, {columns} FROM {table} WHERE detl_rule = {rule} AND person_id IN (TABLE pg_temp.touched)
), outdated AS (
    SELECT _id, person_id AS _person, row_number() OVER (PARTITION BY person_id ORDER BY {columns}) AS _place
    FROM old WHERE NOT EXISTS (SELECT FROM fresh WHERE ({old}) = ({new}))
), new AS (
    SELECT *, person_id AS _person, row_number() OVER (PARTITION BY person_id ORDER BY {columns}) AS _place
    FROM fresh WHERE NOT EXISTS (SELECT FROM old WHERE ({old}) = ({new}))
)
SELECT {columns}, coalesce(_id, {next_id}) AS _id, _id IS NOT NULL AS _exists
FROM outdated FULL JOIN new USING (_person, _place)
