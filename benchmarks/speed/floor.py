"""The least that any loader must do. A program of its own, which imports nothing of detl's.

It takes a file that lists the input to parse, the files to copy and the statements to run, and prints what it read.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import orjson
import psycopg


def main() -> None:
    job, counts = orjson.loads(Path(sys.argv[1]).read_bytes()), Counter()
    for name in job["parse"]:
        with Path(name).open("rb") as lines:
            counts.update(orjson.loads(line)["resourceType"] for line in lines)
    with psycopg.connect(os.environ["DETL_DATABASE_URL"]) as connection, connection.cursor() as cursor:
        for label, statement, name in job["copy"]:
            with Path(name).open("rb") as file, cursor.copy(statement) as copy:
                while chunk := file.read(2**20):
                    copy.write(chunk)
            counts[label] += cursor.rowcount
        for statement in job["run"]:
            cursor.execute(statement)
    print(orjson.dumps({name: count for name, count in counts.items() if name and count}).decode())


if __name__ == "__main__":
    main()
