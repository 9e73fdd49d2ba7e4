-- A row for each concept 0 in a partner's rows of one table.
SELECT t.detl_rule AS rule, t.detl_key AS _key, t.detl_occurrence AS _occurrence, {name}::text AS target,
       slot.concept_column, slot.field, slot.is_event, slot.source_value,
       CASE WHEN slot.is_event THEN {unit}::text END AS loaded_unit, CASE WHEN slot.is_event THEN {result}::text END AS result,
       {person}::bigint AS person, coalesce({own}, {person})::bigint AS own_id
FROM {table} AS t, LATERAL (VALUES {slots}) AS slot (concept_column, field, is_event, concept, source_value)
WHERE t.detl_partner = {partner} AND 0 IN ({columns}) AND slot.concept = 0
