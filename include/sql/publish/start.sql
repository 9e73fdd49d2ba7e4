-- Each row of a rule that is not in its target, and why.
CREATE TABLE IF NOT EXISTS {set_aside} (
    scope text, rule text, _key uuid, occurrence integer, n integer, record bigint, line bigint, outcome text, reason text,
    is_beaten boolean  -- by another row of its own rule
);
CREATE TEMP TABLE doomed (target text, _key uuid, _occurrence integer, _n integer, _id bigint) ON COMMIT DROP;
