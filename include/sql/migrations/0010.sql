-- A part that amends a staged one holds only the rows that differ, and takes that one's id when it is staged.
ALTER TABLE detl.part ADD amends integer;

-- The records of the amended part that are not kept.
CREATE TABLE detl.gone_record (
    part integer NOT NULL REFERENCES detl.part ON DELETE CASCADE,
    record bigint NOT NULL
);
CREATE INDEX ON detl.gone_record (part);

-- A piece of a large CSV file. For each of its lines: the lower 32 bits of its record's number, and 8 bytes of digest.
CREATE TABLE detl.part_lines (
    part integer,
    first_record bigint,
    first_line bigint NOT NULL,
    records bigint[] NOT NULL,
    digests bytea NOT NULL,
    PRIMARY KEY (part, first_record)
);
ALTER TABLE detl.part_lines ALTER records SET STORAGE EXTERNAL, ALTER digests SET STORAGE EXTERNAL;

-- In place of a foreign key, since assignments store their lines before there is a part.
CREATE FUNCTION detl.drop_part_lines() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM detl.part_lines
    WHERE part = (to_jsonb(OLD) ->> TG_ARGV[0])::integer AND NOT EXISTS (SELECT FROM detl.part WHERE id = part);
    RETURN NULL;
END
$$;
CREATE TRIGGER drop_lines AFTER DELETE ON detl.part FOR EACH ROW EXECUTE FUNCTION detl.drop_part_lines('id');
CREATE TRIGGER drop_lines AFTER DELETE ON detl.slice FOR EACH ROW EXECUTE FUNCTION detl.drop_part_lines('part');

-- Where a record now stands in its file. `stored` is where it stood when it was read. The editor's preview calls it too.
CREATE FUNCTION detl.line_of(record bigint, stored bigint) RETURNS bigint
LANGUAGE sql STABLE STRICT PARALLEL SAFE SECURITY DEFINER
RETURN coalesce((
    SELECT first_line + width_bucket(record & 4294967295, records) - 1
    FROM detl.part_lines
    WHERE part = (record >> 32)::integer AND first_record <= record & 4294967295
    ORDER BY first_record DESC
    LIMIT 1
), stored);
