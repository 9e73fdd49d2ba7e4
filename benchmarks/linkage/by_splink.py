"""The same registers in Splink on DuckDB, with its usual comparisons, trained without labels."""

import logging
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

from by_detl import Pairs, Registers

_THRESHOLD = 0.9
_BLOCKS = (
    ("ssn",),
    ("member_id",),
    *combinations(("given_name", "family_name", "birth_date", "postal_code"), 2),
)


def pairs(rows: Iterable[tuple[object, str, str]]) -> Pairs:
    """From each record's person, partner and id."""
    groups = defaultdict(list)
    for person, *record in rows:
        groups[person].append(record)
    return {frozenset((a[1], b[1])) for group in groups.values() for a, b in combinations(group, 2) if a[0] != b[0]}


def linked(lists: Registers) -> tuple[Pairs, float]:
    """With the seconds. It gets plain letters and digits, and no SSN that more than 20 records have."""
    import pandas as pd
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on
    from splink import comparison_library as compared

    logging.disable(logging.WARNING)
    started, api = time.monotonic(), DuckDBAPI()
    every = pd.DataFrame([{**row, "partner": name} for name, rows in lists.items() for row in rows])
    fields = [name for name in every if name not in ("id", "partner")]
    every[fields] = every[fields].map(_plain)
    every["ssn"] = every["ssn"].where(every["ssn"].map(every["ssn"].value_counts()) <= 20)
    settings = SettingsCreator(
        link_type="link_only",
        unique_id_column_name="id",
        blocking_rules_to_generate_predictions=[block_on(*each) for each in _BLOCKS if {*each} <= {*fields}],
        comparisons=[
            compared.NameComparison(name) if name.endswith("_name")
            else compared.ExactMatch(name) if name == "sex"
            else compared.DamerauLevenshteinAtThresholds(name, [1, 2]).configure(term_frequency_adjustments=True)
            for name in fields
        ],
    )  # fmt: skip
    tables = [
        api.register(rows.drop(columns="partner"), dataset_display_name=name) for name, rows in every.groupby("partner")
    ]
    linker = Linker(tables, settings)
    sure = [block_on("ssn"), block_on("given_name", "family_name", "birth_date")]
    linker.training.estimate_probability_two_random_records_match(sure, recall=0.9)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=1)
    for block in (block_on("ssn"), block_on("birth_date", "family_name")):
        linker.training.estimate_parameters_using_expectation_maximisation(block)
    found = linker.inference.predict(threshold_match_probability=_THRESHOLD).as_pandas_dataframe()
    return set(map(frozenset, zip(found["id_l"], found["id_r"], strict=True))), time.monotonic() - started


def _plain(cell: str) -> str | None:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", cell).lower())) or None
