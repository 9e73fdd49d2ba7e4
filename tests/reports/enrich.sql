-- Gives the sample hospital's CDM what it lacks for every analysis to have rows, and the faults of a real one.
INSERT INTO location (location_id, state, zip) VALUES (9001, 'MA', '02115'), (9002, NULL, '02116'), (9003, 'NY', NULL);
INSERT INTO care_site (care_site_id, place_of_service_concept_id, location_id)
VALUES (9001, 8717, 9001), (9002, 8756, 9001), (9003, NULL, 9002), (9004, 8717, 9003), (9005, 0, NULL);
UPDATE person SET care_site_id = nullif(9000 + person_id % 7, 9000), location_id = nullif(9000 + person_id % 5, 9000);
UPDATE person SET gender_concept_id = 0, race_concept_id = 0, ethnicity_concept_id = 0 WHERE person_id % 9 = 0;
UPDATE person SET year_of_birth = 2030 WHERE person_id = 3;
UPDATE provider SET specialty_concept_id = nullif(provider_id % 3, 2), specialty_source_concept_id = nullif(provider_id % 4, 0);
UPDATE visit_occurrence SET care_site_id = nullif(9000 + visit_occurrence_id % 7, 9000),
    {discharged_to_concept_id} = (ARRAY[0, 8536, 8863, NULL])[visit_occurrence_id % 4 + 1],
    {discharged_to_source_value} = 'home ' || visit_occurrence_id % 3,
    {admitted_from_concept_id} = nullif(visit_occurrence_id % 3, 2),
    visit_source_concept_id = nullif(visit_occurrence_id % 3, 2),
    visit_end_date = visit_start_date + (ARRAY[0, 1, 9, 400, -2])[visit_occurrence_id % 5 + 1];
INSERT INTO visit_detail (
    visit_detail_id, person_id, visit_detail_concept_id, visit_detail_start_date, visit_detail_end_date,
    visit_detail_type_concept_id, visit_occurrence_id, visit_detail_source_concept_id, {discharged_to_concept_id}
)
SELECT visit_occurrence_id * 10 + n, person_id, (ARRAY[9201, 32037, 0])[(visit_occurrence_id + n * n) % 3 + 1],
       visit_start_date + n, visit_end_date + n * 2, 32817, visit_occurrence_id, nullif(n, 2), n - 1
FROM visit_occurrence, generate_series(1, visit_occurrence_id % 4) AS n;
INSERT INTO note (
    note_id, person_id, note_date, note_type_concept_id, note_class_concept_id, note_text, encoding_concept_id, language_concept_id
)
SELECT visit_occurrence_id, person_id, visit_start_date, 32831 + visit_occurrence_id % 2, 0, '', 0, 0
FROM visit_occurrence WHERE visit_occurrence_id % 5 = 0;
INSERT INTO specimen (specimen_id, person_id, specimen_concept_id, specimen_type_concept_id, specimen_date, specimen_source_value, unit_concept_id)
SELECT person_id, person_id, 0, 32817, '2020-01-01', 'swab', 0 FROM person;
DELETE FROM death;
INSERT INTO death (person_id, death_date, death_type_concept_id, cause_concept_id, cause_source_concept_id)
SELECT person_id, observation_period_end_date - (person_id % 4 - 1) * 200, nullif(32817 + person_id % 3, 32819),
       (ARRAY[0, 201826, NULL])[person_id % 3 + 1], nullif(person_id % 5, 4)
FROM observation_period WHERE person_id % 10 < 7;
UPDATE condition_occurrence SET condition_status_concept_id = (ARRAY[0, 32902, NULL])[condition_occurrence_id % 3 + 1];
UPDATE drug_exposure SET refills = nullif(drug_exposure_id % 4, 3), quantity = nullif(drug_exposure_id % 7, 6) * 2.5,
    days_supply = nullif(drug_exposure_id % 5, 4) * 30, route_concept_id = drug_exposure_id % 2;
UPDATE measurement SET range_low = nullif(measurement_id % 7, 0) * 10, range_high = nullif(measurement_id % 5, 0) * 30.5,
    operator_concept_id = (ARRAY[0, 4171756, NULL])[measurement_id % 3 + 1],
    value_as_concept_id = (ARRAY[0, 9191, NULL, NULL])[measurement_id % 4 + 1],
    value_as_number = CASE WHEN measurement_id % 11 > 0 THEN value_as_number END,
    unit_concept_id = CASE WHEN measurement_id % 13 > 0 THEN unit_concept_id END;
UPDATE observation SET qualifier_concept_id = (ARRAY[0, 4114676, NULL])[observation_id % 3 + 1],
    value_as_concept_id = (ARRAY[0, 9191, NULL, NULL])[observation_id % 4 + 1],
    value_as_number = nullif(observation_id % 5, 0) * -1.5, value_as_string = CASE WHEN observation_id % 7 = 0 THEN 'x' END,
    unit_concept_id = (ARRAY[0, 8510, 8510, 8510, 8510, 8510, NULL])[observation_id / 2 % 7 + 1];
INSERT INTO device_exposure (device_exposure_id, person_id, device_concept_id, device_exposure_start_date, device_type_concept_id, visit_occurrence_id)
SELECT 9000 + visit_occurrence_id, person_id, visit_occurrence_id % 2, visit_start_date, 32817, nullif(visit_occurrence_id, 6)
FROM visit_occurrence WHERE visit_occurrence_id % 3 = 0;
UPDATE payer_plan_period SET payer_source_concept_id = nullif(payer_plan_period_id % 3, 2), plan_concept_id = 0;

-- Gaps between observation periods, periods on the edges of months and years, and persons with none.
INSERT INTO observation_period (observation_period_id, person_id, observation_period_start_date, observation_period_end_date, period_type_concept_id)
SELECT 9000 + person_id, person_id, observation_period_end_date - 300, observation_period_end_date, 32817 FROM observation_period
WHERE person_id % 3 = 0 AND observation_period_end_date - observation_period_start_date > 900;
UPDATE observation_period SET observation_period_end_date = observation_period_end_date - (ARRAY[301, 800])[person_id % 2 + 1]
WHERE person_id + 9000 IN (SELECT observation_period_id FROM observation_period) AND observation_period_id < 9000;
UPDATE observation_period SET observation_period_start_date = date_trunc(unit, observation_period_start_date),
    observation_period_end_date = date_trunc(unit, observation_period_end_date)::date - 1
FROM (VALUES (1, 'month'), (4, 'year')) AS edges (rest, unit) WHERE person_id % 6 = rest;
DELETE FROM observation_period WHERE person_id = 5;
UPDATE observation_period SET observation_period_start_date = '0201-03-04' WHERE person_id = 8;

-- Records of a person, a visit and a provider that do not exist.
DELETE FROM person WHERE person_id IN (2, 11);
DELETE FROM visit_occurrence WHERE visit_occurrence_id % 17 = 0;
DELETE FROM provider WHERE provider_id = 1;
