"""The programs of the table in docs/engines.md. Each leaves the same tree on every run.

Usage: programs.py run DIR     runs each in a directory of its own, and prints as JSON how those that fail do
       programs.py read DIR    prints as JSON what each has left there
"""

import hashlib
import http.server
import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import filelock
import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import safetensors.numpy

ROWS = 1_500_000
MIB = 1 << 20
GIT = "git -c user.name=test -c user.email=test@example.com -c init.defaultBranch=main"

PROGRAMS: dict[str, Callable[[], None]] = {}


def program(title: str) -> Callable[[Callable[[], None]], None]:
    return lambda run: PROGRAMS.update({title: run})


def noise(size: int) -> bytes:
    return np.random.default_rng(size).bytes(size)


def shell(script: str, *arguments: str) -> str:
    dates = {"GIT_AUTHOR_DATE": "@0 +0000", "GIT_COMMITTER_DATE": "@0 +0000"}
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", script, *arguments], env=os.environ | dates, capture_output=True, text=True)
    if result.returncode != 0:
        raise OSError(result.returncode, result.stderr)
    return result.stdout


@contextmanager
def tree() -> Iterator[str]:
    """Makes 12 files on the local disk."""
    with tempfile.TemporaryDirectory() as top:
        for n in range(12):
            path = Path(top, f"dir{n % 3}", f"file{n}")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(noise(1000 * n + 1))
        yield top


@program("A file that is written once")
def write_once() -> None:
    Path("data").write_bytes(noise(12 * MIB))


@program("Parquet, written and read by pyarrow")
def parquet() -> None:
    table = pa.table({"id": np.arange(ROWS)})
    pq.write_table(table, "table.parquet")
    assert pq.read_table("table.parquet").equals(table)


@program("A checkpoint, put in place with `os.replace`")
def replace() -> None:
    Path("model").write_bytes(b"old weights")
    Path("model.tmp").write_bytes(noise(20 * MIB))
    os.replace("model.tmp", "model")


@program("`safetensors.save_file`")
def save_file() -> None:
    safetensors.numpy.save_file({"weights": np.arange(ROWS)}, "model.safetensors")
    assert safetensors.numpy.load_file("model.safetensors")["weights"][-1] == ROWS - 1


@program("A directory's rename")
def rename_directory() -> None:
    os.makedirs("step.tmp/shards")
    Path("step.tmp/shards/0").write_bytes(noise(100))
    os.rename("step.tmp", "step")


@program("A log, opened to append three times")
def log() -> None:
    for line in range(3):
        with open("app.log", "a") as file:
            file.write(f"line {line}\n")


@program("`np.savez`")
def savez() -> None:
    np.savez("arrays.npz", a=np.arange(ROWS), b=np.ones(ROWS))


@program("`np.memmap`")
def memmap() -> None:
    array = np.memmap("array", dtype=np.int64, mode="w+", shape=ROWS)
    array[::1000] = 7
    array.flush()


@program("HDF5, by h5py")
def hdf5() -> None:
    # The library crashes its process after a write has failed.
    script = """
import h5py
for name in "ab":
    with h5py.File("data.h5", "a") as file:
        file.create_dataset(name, data=range(1000), track_times=False)
"""
    shell('"$0" -c "$1"', sys.executable, script)


@program("A zip archive, added to")
def archive() -> None:
    for name in "ab":
        with zipfile.ZipFile("files.zip", "a") as file:
            file.writestr(zipfile.ZipInfo(name), noise(1000))


@program("Partitioned Parquet, overwritten by pyarrow")
def partitions() -> None:
    for value in range(2):
        table = pa.table({"day": [1, 2], "value": [value, value]})
        pyarrow.dataset.write_dataset(table, "set", format="parquet", partitioning=["day"], existing_data_behavior="delete_matching")


@program("Partitioned Parquet, overwritten by DuckDB")
def duck() -> None:
    for value in range(2):
        duckdb.sql(f"COPY (SELECT range AS day, {value} AS value FROM range(2)) TO 'set' (FORMAT parquet, PARTITION_BY (day), OVERWRITE)")


@program("SQLite")
def sqlite() -> None:
    database = sqlite3.connect("data.db")
    database.execute("create table numbers (n integer)")
    for batch in range(3):
        with database:
            database.executemany("insert into numbers values (?)", [(batch * 1000 + n,) for n in range(1000)])
    database.close()


@program("`os.truncate`")
def truncate() -> None:
    Path("file").write_bytes(noise(1000))
    os.truncate("file", 10)


@program("`sed -i`")
def sed() -> None:
    shell("echo old > file; sed -i s/old/new/ file")


@program("`shutil.copytree`")
def copytree() -> None:
    with tree() as top:
        shutil.copytree(top, "copy")


@program("`tar -x`")
def tar() -> None:
    with tree() as top:
        shell('tar -C "$0" -c dir0 dir1 dir2 | tar -x', top)


@program("`rsync -a`")
def rsync() -> None:
    with tree() as top:
        shell('rsync -a "$0"/ copy', top)


@program("`git clone`, `commit` and `gc`")
def git() -> None:
    with tree() as top:
        shell(f'cd "$0"; {GIT} init -q --template=; git add .; {GIT} commit -qm first', top)
        shell(f'git clone -q --template= "file://$0" repo; cd repo; echo more >> dir0/file0; {GIT} commit -qam second; git gc -q', top)


@program("A symbolic link")
def symlink() -> None:
    Path("step-1").write_text("weights")
    os.symlink("step-1", "latest")


@program("A hard link")
def link() -> None:
    Path("file").write_text("text")
    os.link("file", "link")


@program("`chmod +x`")
def chmod() -> None:
    shell("echo 'echo hello' > script; chmod +x script; ./script")


@program("Empty directories")
def empty() -> None:
    os.makedirs("a/b")


@program("A lock file, by `filelock`")
def lock() -> None:
    for _ in range(2):
        with filelock.FileLock("lock", timeout=5):
            Path("file").write_text("text")


class Hub(http.server.BaseHTTPRequestHandler):
    """Answers for any file as a model hub does."""

    def do_HEAD(self) -> None:
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "1" * 40, "ETag": '"' + "2" * 40 + '"', "Content-Length": str(MIB)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(noise(MIB))


@program("A Hugging Face cache, by `hf_hub_download`")
def hub() -> None:
    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in range(2):
        path = huggingface_hub.hf_hub_download("team/model", "weights", cache_dir="hub", endpoint=f"http://127.0.0.1:{server.server_port}")
        assert Path(path).read_bytes() == noise(MIB)


def describe(path: Path) -> Iterator[str]:
    """Names each entry with what a program would notice of it."""
    mode = path.lstat().st_mode
    if path.name == ".git":
        yield shell('cd "$0"; git fsck --strict; git log --format=%H; git status --porcelain', str(path.parent))
    elif stat.S_ISLNK(mode):
        yield f"{path} -> {os.readlink(path)}"
    elif stat.S_ISDIR(mode):
        yield f"{path}/"
        for entry in sorted(path.iterdir()):
            yield from describe(entry)
    else:
        yield f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()} {'executable' * bool(mode & stat.S_IXUSR)}"


def main(command: str, top: str) -> None:
    results: dict[str, str] = {}
    for title, run in PROGRAMS.items():
        try:
            os.chdir(top)
            if command == "read":
                results[title] = "\n".join(describe(Path(run.__name__)))
            else:
                os.mkdir(run.__name__)
                os.chdir(run.__name__)
                run()
                results[title] = ""
        except Exception as error:
            results[title] = repr(error)
    json.dump([{"title": title, "result": result} for title, result in results.items()], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
