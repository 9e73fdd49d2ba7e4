"""Times a bulk load, days of changes and a run without any, on the sample hospital, without reports."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from detl.sample import Hospital, write_vocabulary

DETL = (sys.executable, "-m", "detl")


def timed(home: Path, label: str) -> None:
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([*DETL, "run", "p", "--json", "--skip-reports"], cwd=home, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        if status:
            raise SystemExit("The run failed.")
        output.seek(0)
        records = sum(counts.get("records", 0) for counts in json.load(output)["inputs"].values())
    print(f"{label:12}{records:>12,} records{seconds:>8.1f} s{usage.ru_maxrss / 1024:>8.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=["csv", "fhir"])
    parser.add_argument("patients", type=int)
    arguments = parser.parse_args()
    is_csv, hospital = arguments.format == "csv", Hospital(arguments.patients)
    for name in ("DETL_HOME", "DETL_DATABASE_URL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        home, data = Path(folder), Path(folder, "data")
        subprocess.run([*DETL, "init", home], check=True, capture_output=True)
        kind, rules = ("csv", "synthea-csv") if is_csv else ("fhir-files", "fhir-r4")
        (home / "include/partners/p.yaml").write_text(f"source: {{type: {kind}, path: data}}\nrules: {rules}\n")
        write_vocabulary(home / "vocabulary")
        try:
            subprocess.run([*DETL, "vocab", "load", "vocabulary"], cwd=home, check=True, capture_output=True)
            hospital.write_csv(data) if is_csv else hospital.write_fhir(data / "day-0000")
            timed(home, "bulk")
            for _ in range(2):
                hospital = hospital.next_day()
                hospital.write_csv(data) if is_csv else hospital.write_fhir_changes(data)
                timed(home, f"day {hospital.day}")
            timed(home, "no change")
        finally:
            subprocess.run([*DETL, "down"], cwd=home, capture_output=True)


if __name__ == "__main__":
    main()
