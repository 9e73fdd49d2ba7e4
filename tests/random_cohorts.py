"""ATLAS definitions over the sample hospital's concepts, drawn at random. For the tests and the benchmark."""

from detl.sample.catalogue import CONCEPTS

KINDS = {
    "ConditionOccurrence": "Condition",
    "ConditionEra": "Condition",
    "DrugExposure": "Drug",
    "DrugEra": "Drug",
    "Measurement": "Measurement",
    "Observation": "Observation",
    "ProcedureOccurrence": "Procedure",
    "VisitOccurrence": "Visit",
}


def definition(rng):
    """One whose result is the same whichever of a day's events counts as the first."""
    sets = []

    def concept_set(domain):
        known = [each.id for each in CONCEPTS.values() if each.domain == domain and each.standard]
        chosen = rng.sample(known, rng.randint(len(known) // 3, len(known) - 1))
        items = [
            {"concept": {"CONCEPT_ID": id_}, "includeDescendants": rng.random() < 0.8, "isExcluded": rng.random() < 0.1}
            for id_ in chosen
        ]
        sets.append({"id": len(sets), "name": f"{domain} {len(sets)}", "expression": {"items": items}})
        return len(sets) - 1

    def criterion(depth):
        kind = rng.choice(list(KINDS))
        found = {"CodesetId": concept_set(KINDS[kind])}
        if rng.random() < 0.15:
            found["First"] = True
        if kind == "Measurement" and rng.random() < 0.7:
            found["ValueAsNumber"] = {"Value": rng.choice([5, 70, 120]), "Op": rng.choice(["gt", "lt"])}
        if "Era" not in kind and rng.random() < 0.2:
            found["Age"] = {"Value": rng.randint(10, 40), "Op": "gte"}
        if depth and rng.random() < 0.2:
            found["CorrelatedCriteria"] = group(depth - 1)
        return {kind: found}

    def correlated(depth):
        start, end = ({"Coeff": way, "Days": rng.choice([None, None, 30, 365])} for way in (-1, 1))
        type_, count = rng.choice([(2, 1), (2, 1), (2, 2), (1, 2), (0, 0)])
        inner = criterion(depth)
        may_be_distinct = "CorrelatedCriteria" not in str(inner)  # Circe writes faulty SQL for both together
        occurrence = {"Type": type_, "Count": count, "IsDistinct": may_be_distinct and rng.random() < 0.2}
        window = {"Start": start, "End": end, "UseEventEnd": False}
        return {"Criteria": inner, "StartWindow": window, "Occurrence": occurrence}

    def group(depth):
        ages = [{"Age": {"Value": rng.randint(50, 90), "Op": "lt"}}] if rng.random() < 0.3 else []
        return {
            **rng.choice([{"Type": "ALL"}, {"Type": "ANY"}, {"Type": "ANY"}, {"Type": "AT_LEAST", "Count": 1}]),
            "CriteriaList": [correlated(depth) for _ in range(rng.randint(1, 2))],
            "DemographicCriteriaList": ages,
            "Groups": [group(depth - 1)] if depth and rng.random() < 0.2 else [],
        }

    def limit():
        return {"Type": rng.choice(["All", "First", "Last"])}

    exits = [None, {"DateOffset": {"DateField": "StartDate", "Offset": rng.choice([1, 180])}}]
    exits.append({"CustomEra": {"DrugCodesetId": concept_set("Drug"), "GapDays": 30, "Offset": 0}})
    return {
        "PrimaryCriteria": {
            "CriteriaList": [criterion(1) for _ in range(rng.randint(1, 3))],
            "ObservationWindow": {"PriorDays": rng.choice([0, 0, 365]), "PostDays": 0},
            "PrimaryCriteriaLimit": limit(),
        },
        **({"AdditionalCriteria": group(1)} if rng.random() < 0.3 else {}),
        "QualifiedLimit": limit(),
        "ExpressionLimit": limit(),
        "InclusionRules": [{"name": f"rule {n}", "expression": group(1)} for n in range(rng.randint(0, 4))],
        **({"EndStrategy": strategy} if (strategy := rng.choice(exits)) else {}),
        "CensoringCriteria": [{"Death": {}}] * rng.randint(0, 1),
        "CollapseSettings": {"CollapseType": "ERA", "EraPad": rng.choice([0, 30])},
        "CensorWindow": {},
        "ConceptSets": sets,
    }
