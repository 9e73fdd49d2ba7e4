-- Whom a publish touches: persons of the CDM, and by their own ids the patients of whom something else is given.
CREATE TEMP TABLE persons (person_id bigint) ON COMMIT DROP;
CREATE TEMP TABLE patients (own_id bigint) ON COMMIT DROP;
CREATE TEMP TABLE replaced_given (LIKE detl.replaced_row) ON COMMIT DROP;
SET LOCAL {recorded} = on;
