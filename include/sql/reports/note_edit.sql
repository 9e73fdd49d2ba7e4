-- The triggers' function, which notes a write that no run records. It must never fail that write.
-- It runs as its owner, so that a writer needs no right to its schema.
CREATE OR REPLACE FUNCTION {function}() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    IF to_regclass('{edits}') IS NOT NULL
        AND current_setting('detl.{trigger}', true) IS DISTINCT FROM 'noted' THEN
        INSERT INTO {edits} VALUES (TG_TABLE_NAME);
        PERFORM set_config('detl.{trigger}', 'noted', true);
    END IF;
    RETURN NULL;
END
$$
