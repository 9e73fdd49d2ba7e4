-- Puts an incoming part in the place of the one that it amends, under that one's id.
DELETE FROM detl.part WHERE id = {old};
INSERT INTO detl.part OVERRIDING SYSTEM VALUE
SELECT renamed.* FROM detl.part, jsonb_populate_record(part, jsonb_build_object('id', {old})) AS renamed
WHERE part.id = {new};
UPDATE detl.part_problem SET part = {old} WHERE part = {new};
UPDATE detl.part_lines SET part = {old} WHERE part = {new};
DELETE FROM detl.part WHERE id = {new}
