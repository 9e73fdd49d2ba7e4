-- Notes the writes to a table that no run records. One from within another trigger, such as a cascade, is among them.
CREATE OR REPLACE TRIGGER {trigger} AFTER INSERT OR DELETE OR TRUNCATE OR UPDATE ON {table}
FOR EACH STATEMENT WHEN (current_setting('{recorded}', true) IS DISTINCT FROM 'on' OR pg_trigger_depth() > 0)
EXECUTE FUNCTION {function}()
