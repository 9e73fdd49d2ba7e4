"""What goes with a concept: a gender, or units. The facts are those of DataQualityDashboard's concept-level list."""

GENDERS = {"male": 8507, "female": 8532}

# By table and gender, the concepts whose descendants only such a person can have.
OF_ONE_GENDER = {
    ("condition_occurrence", "male"): (4025213, 4090861),
    ("condition_occurrence", "female"): (197810, 443343, 444094, 4024004, 4095793, 4158481, 4172857),
    ("procedure_occurrence", "male"): (4040577, 4043199, 4077750, 4250917),
    ("procedure_occurrence", "female"): (4041261,),
}

# By the units that fit them, the measurements that hospitals have most often.
UNITS = {
    (8483, 8541): {3027018: "heart rate", 3024171: "respiratory rate"},
    (9289, 586323): {3020891: "body temperature", 3006322: "oral temperature"},
    (8739, 9346, 9373, 9529): {3025315: "body weight"},
    (9531,): {3038553: "body mass index"},
    (8554,): {40762499: "oxygen saturation", 3009542: "hematocrit", 3019897: "red cell distribution width"},
    (8554, 8737, 9225, 9579): {3004410: "HbA1c"},
    (8555,): {3034426: "prothrombin time"},
    (8583,): {3023599: "MCV"},
    (8636, 8713): {3000963: "hemoglobin", 3024561: "albumin", 3020630: "total protein"},
    (8564, 8636, 8713): {3009744: "MCHC"},
    (8816, 8848, 8961, 9436, 9444): {3000905: "leukocytes", 3024929: "platelets"},
    (8647, 8734, 8785, 8815, 8931, 44777575): {3020416: "erythrocytes"},
    (8645, 8923): {3006923: "ALT", 3013721: "AST", 3035995: "alkaline phosphatase", 3026910: "GGT"},
    (8753, 9557): {3019550: "sodium", 3014576: "chloride", 3015632: "carbon dioxide", 3045716: "anion gap"},
    (8840,): {
        3000483: "blood glucose",
        3027114: "cholesterol",
        3013682: "urea nitrogen",
        3001420: "magnesium",
        3011904: "phosphate",
    },
    (8840, 9028): {3028437: "LDL cholesterol", 3028288: "calculated LDL cholesterol"},
    (8749, 8840): {3016723: "creatinine", 3024128: "total bilirubin"},
    (8749, 8837): {3002400: "iron"},
    (8748, 8842): {3001122: "ferritin"},
    (8837,): {3016991: "thyroxine", 3021044: "iron binding capacity"},
    (8795, 720870): {40764999: "eGFR by CKD-EPI", 1619025: "eGFR by CKD-EPI 2021", 3049187: "eGFR by MDRD"},
}


def units_of(concept: int) -> tuple[int, ...]:
    return next((units for units, concepts in UNITS.items() if concept in concepts), ())
