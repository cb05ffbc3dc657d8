"""Programs for the engine comparison. Each writes the same bytes on every run.

Usage: workloads.py NAME, in the directory to write to.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 2_000_000


def parquet() -> None:
    table = pa.table({"id": np.arange(ROWS), "value": np.random.default_rng(1).random(ROWS)})
    pq.write_table(table, "table.parquet")
    if not pq.read_table("table.parquet").equals(table):
        raise ValueError("the table that was read back differs")


def checkpoint() -> None:
    Path("model").write_bytes(b"old weights")
    with open("model.tmp", "wb") as file:
        file.write(np.random.default_rng(2).bytes(20 << 20))
        file.flush()
        os.fsync(file.fileno())
    os.replace("model.tmp", "model")


def savez() -> None:
    np.savez("arrays.npz", a=np.arange(ROWS), b=np.ones(ROWS))


def sqlite() -> None:
    database = sqlite3.connect("data.db")
    database.execute("create table numbers (n integer)")
    for batch in range(3):
        with database:
            database.executemany("insert into numbers values (?)", [(batch * 1000 + n,) for n in range(1000)])
    database.close()


def log() -> None:
    for line in range(3):
        with open("app.log", "a") as file:
            file.write(f"line {line}\n")


def with_tree(script: str) -> None:
    """Runs a shell script with $0 set to a local tree of 20 files."""
    with tempfile.TemporaryDirectory() as tree:
        for n in range(20):
            path = Path(tree, f"dir{n % 3}", f"file{n}")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(np.random.default_rng(n).bytes(1000 * n + 1))
        subprocess.run(["bash", "-o", "pipefail", "-c", script, tree], check=True)


def tar() -> None:
    with_tree('tar -C "$0" -c dir0 dir1 dir2 | tar -x')


def rsync() -> None:
    with_tree('rsync -a "$0"/dir* .')


WORKLOADS: dict[str, Callable[[], None]] = {
    workload.__name__: workload for workload in (parquet, checkpoint, savez, sqlite, log, tar, rsync)
}

if __name__ == "__main__":
    WORKLOADS[sys.argv[1]]()
