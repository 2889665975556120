"""Small files that expand hugely are refused, in little memory."""

import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

import cooptune

pytestmark = pytest.mark.slow


def gzipped(start, piece, times):
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(piece) * times)


def zipped(members):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in members().items():
                before, mark, after = content.partition(b"MARK")
                with archive.open(name, "w") as member:
                    member.writelines([before, *[b"a " * 5_000_000] * (21 if mark else 0), after])

    return write


def workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["response"])
    book.active.append(["MARK"])
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def parquet(path):
    table = pyarrow.table({"response": ["a" * 60_000_000]})
    pyarrow.parquet.write_table(table, path, compression="zstd")


FILES = {
    "objects.json.gz": gzipped(b"[", b"{}," * 1_000_000, 60),
    "objects.json": lambda path: path.write_bytes(b"[" + b"{}," * 20_000_000 + b"{}]"),
    "blank.jsonl.gz": gzipped(b"", b"\n" * 1_000_000, 1000),
    "long-rows.csv.gz": gzipped(b"response,prompt\n", b"a" * 1_900_000 + b",x\n", 1000),
    "one-row.csv": lambda path: path.write_text("response,b\n" + '"a\n",' * 3_000_000),
    "wide.csv": lambda path: path.write_text("response" + "".join(f",c{n}" for n in range(40_000))),
    "cell.xlsx": zipped(workbook),
    "sample.eval": zipped(lambda: {"samples/1.json": b'{"input": "MARK"}'}),
    "cell.parquet": parquet,
}
SCORE = """
import sys, cooptune
try:
    cooptune.score(sys.argv[1])
except cooptune.CooptuneError as error:
    print(error)
print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("name", FILES)
def test_an_oversized_file_is_refused_in_little_memory(tmp_path, name):
    FILES[name](tmp_path / name)
    command = [sys.executable, "-c", SCORE, tmp_path / name]
    said, kilobytes = subprocess.check_output(command, text=True).splitlines()
    assert "over the limit" in said and int(kilobytes) < 700_000


def test_an_ordinary_large_log_is_still_read(tmp_path):
    rows = (f'{{"prompt": "{n} {"Rules. " * 150}", "response": "{n}"}}\n' for n in range(3000))
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("".join(rows).encode()))
    assert len(cooptune.score(path)) == 3000
