-- The mappings that each partner was last published with.
CREATE TABLE detl.mapping (
    partner text NOT NULL,
    vocabulary text NOT NULL,
    code text NOT NULL,
    source integer NOT NULL,
    target integer NOT NULL,
    is_value boolean NOT NULL,
    first date NOT NULL,
    last date NOT NULL
);

-- The rows that stand for those in source_to_concept_map and in concept_relationship.
CREATE TABLE detl.shown_mapping (vocabulary text, code text, target integer, first date, last date);
CREATE TABLE detl.shown_relationship (one integer, other integer, relationship text, PRIMARY KEY (one, other, relationship));

-- Writing those rows changes nothing that a rule is computed from.
CREATE OR REPLACE FUNCTION detl.note_vocabulary_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    IF current_setting('detl.is_showing_mappings', true) IS DISTINCT FROM 'on' THEN
        INSERT INTO detl.vocabulary_change DEFAULT VALUES;
    END IF;
    RETURN NULL;
END $$;
