-- Ten persons, born on 1980-06-15, each with one visit and one row in the main tables. Persons 9 and 10 have died.
INSERT INTO concept (concept_id, domain_id, concept_class_id, standard_concept, invalid_reason) VALUES
    (0, 'Metadata', 'Undefined', NULL, NULL), (1, 'Gender', 'Gender', 'S', NULL), (2, 'Type Concept', 'Type', 'S', NULL),
    (3, 'Visit', 'Visit', 'S', NULL), (4, 'Condition', 'Disorder', 'S', NULL), (5, 'Condition', 'Disorder', NULL, NULL),
    (6, 'Condition', 'Disorder', 'S', 'D'), (7, 'Drug', 'Ingredient', 'S', NULL), (8, 'Drug', 'Clinical Drug', 'S', NULL),
    (9, 'Procedure', 'Procedure', 'S', NULL), (10, 'Measurement', 'Lab Test', 'S', NULL),
    (11, 'Observation', 'Survey', 'S', NULL), (12, 'Metadata', 'CDM', 'S', NULL);
CREATE TEMP VIEW ten AS SELECT n, date '2020-03-01' AS day FROM generate_series(1, 10) AS n;
INSERT INTO cdm_source (cdm_source_name, cdm_source_abbreviation, cdm_holder, source_release_date, cdm_release_date,
                        cdm_version_concept_id, vocabulary_version)
VALUES ('General Hospital', 'GH', 'Its trust', '2022-01-01', '2022-02-01', 12, 'v5');
INSERT INTO person (person_id, gender_concept_id, year_of_birth, month_of_birth, day_of_birth, race_concept_id,
                    ethnicity_concept_id)
SELECT n, 1, 1980, 6, 15, 0, 0 FROM ten;
INSERT INTO death (person_id, death_date) VALUES (9, '2021-01-01'), (10, '2021-01-01');
INSERT INTO observation_period SELECT n, n, '2020-01-01', '2020-12-31', 2 FROM ten;
INSERT INTO visit_occurrence (visit_occurrence_id, person_id, visit_concept_id, visit_start_date, visit_end_date,
                              visit_type_concept_id)
SELECT n, n, 3, day, day + 2, 2 FROM ten;
INSERT INTO condition_occurrence (condition_occurrence_id, person_id, condition_concept_id, condition_start_date,
                                  condition_end_date, condition_type_concept_id, visit_occurrence_id,
                                  condition_source_value, condition_source_concept_id)
SELECT n, n, 4, day, day + 1, 2, n, 'code ' || n % 5, 5 FROM ten;
INSERT INTO drug_exposure (drug_exposure_id, person_id, drug_concept_id, drug_exposure_start_date,
                           drug_exposure_end_date, drug_type_concept_id, days_supply)
SELECT n, n, 8, day, day, 2, 30 FROM ten;
INSERT INTO procedure_occurrence (procedure_occurrence_id, person_id, procedure_concept_id, procedure_date,
                                  procedure_type_concept_id)
SELECT n, n, 9, day, 2 FROM ten;
INSERT INTO measurement (measurement_id, person_id, measurement_concept_id, measurement_date, measurement_datetime,
                         measurement_type_concept_id)
SELECT n, n, 10, day, day, 2 FROM ten;
INSERT INTO observation (observation_id, person_id, observation_concept_id, observation_date, observation_type_concept_id)
SELECT n, n, 11, day, 2 FROM ten;
INSERT INTO condition_era SELECT n, n, 4, day, day + 1, 1 FROM ten;
INSERT INTO drug_era SELECT n, n, 7, day, day, 1, 0 FROM ten;
