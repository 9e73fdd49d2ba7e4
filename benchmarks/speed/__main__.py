"""Times detl and its baselines on one server, checks that their rows agree, and prints the ratios."""

import argparse
import os
import platform
import tempfile
from contextlib import ExitStack
from pathlib import Path

import airflow_cases
import batches
import follow
import loads
import peer
import psutil
import shapes
import varied
from bench import PAPER_SIZE, opened

import cohorts
import vocabulary

CASES = {
    "fhir": loads.fhir,
    "scaling": loads.scaling,
    "batches": batches.warm,
    "cohorts": cohorts.cohorts,
    "follow": follow.follow,
    "varied": varied.export,
    "csv": loads.csv,
    "pyomop": peer.pyomop,
    "shapes": shapes.table_4,
    "dags": airflow_cases.parsing,
    "scheduler": airflow_cases.scheduler,
    "crossover": loads.crossover,
    "vocabulary": vocabulary.real_size,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/speed", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Default: all of {', '.join(CASES)}.")
    parser.add_argument("--size", type=int, default=PAPER_SIZE, help="FHIR resources. All other input scales with it.")
    parser.add_argument("--folder", type=Path, help="Keeps the generated input for the next time.")
    parser.add_argument("--export", type=Path, help="A folder of NDJSON with UUIDs as ids, for the case `varied`.")
    parser.add_argument("--minutes", type=int, default=30, help="How long the case `follow` streams.")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    if arguments.size < 50_000:
        parser.error("--size must be at least 50000")
    for name in [name for name in os.environ if name.startswith(("DETL_", "AIRFLOW"))]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = arguments.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = stack.enter_context(opened(folder.resolve(), arguments.size))
        bench.export, bench.minutes = arguments.export, arguments.minutes
        memory = psutil.virtual_memory().total / 2**30
        print(f"{os.cpu_count()} cores, {memory:.0f} GB, Python {platform.python_version()}, {bench.server_version()}")
        for name, case in CASES.items():
            if name in arguments.cases or not arguments.cases:
                print(f"\n{case.__doc__}", flush=True)
                case(bench)


if __name__ == "__main__":
    main()
