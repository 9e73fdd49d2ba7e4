-- What the results schema has of the cohorts: their members in OHDSI's four columns, and their names.
CREATE TABLE IF NOT EXISTS {results}.detl_cohort (
    cohort_definition_id integer NOT NULL,
    subject_id bigint NOT NULL,
    cohort_start_date date NOT NULL,
    cohort_end_date date NOT NULL
);
CREATE INDEX IF NOT EXISTS detl_cohort_subject ON {results}.detl_cohort (subject_id, cohort_definition_id);
CREATE INDEX IF NOT EXISTS detl_cohort_id ON {results}.detl_cohort (cohort_definition_id);
CREATE OR REPLACE VIEW {results}.detl_cohort_definition AS
SELECT id AS cohort_definition_id, name AS cohort_definition_name, extract_date, refreshed_at, error
FROM detl.cohort WHERE has_file
