#!/usr/bin/env python3
"""Time `whobroke explain` beside `grep -ciE -e error -e fail` on large logs.

usage: explain_speed.py WHOBROKE [--megabytes N] [FOLDER]

Three logs are generated in a temporary folder. With FOLDER, a fourth is made by joining every
*.log under it, over and over. Each time is the best of five runs, taken in turns.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


def progress() -> Iterator[bytes]:
    for n in itertools.count():
        yield (
            f"[{n}/9999999] Building CXX object lib/Target/CMakeFiles/CodeGen.dir/File{n}.cpp.o\n"
            f"PASS: LLVM :: CodeGen/AMDGPU/test-{n}.ll ({n} of 9999999)\n"
        ).encode()


def commands() -> Iterator[bytes]:
    for n in itertools.count():
        yield (
            f"/usr/bin/c++ -DNDEBUG -I/src/include -O2 -Wall -Werror=date-time -fno-exceptions "
            f"-o Error{n}.o -c /src/lib/Error{n}.cpp\n"
        ).encode()
        if n % 20 == 0:
            yield f"/src/lib/Error{n}.cpp:7:9: warning: unused variable 'failed'\n".encode()
            yield b"    7 | int failed;\n"


def errors() -> Iterator[bytes]:
    for n in itertools.count():
        yield (
            f"/src/lib/File{n % 5000}.cpp:{n % 900}:3: error: use of undeclared identifier 'x{n}'\n"
            "   12 |   x = 1;\n      |   ^\n1 error generated.\n"
        ).encode()


def joined(folder: Path) -> Iterator[bytes]:
    return (log.read_bytes() for log in itertools.cycle(sorted(folder.rglob("*.log"))))


def measure(command: list[str]) -> tuple[float, int]:
    """Seconds, and peak memory in MiB."""
    # grep stops at the first match if it can tell that its output is thrown away.
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak:
        timed = ["/usr/bin/time", "--quiet", "-f", "%M", "-o", peak.name, *command]
        started = time.perf_counter()
        subprocess.run(timed, stdout=output, env=os.environ | {"LC_ALL": "C"})
        return time.perf_counter() - started, int(peak.read()) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=int, default=200)
    args = parser.parse_args()
    logs = {"ninja and lit": progress(), "compile commands": commands(), "nothing but errors": errors()}
    if args.folder:
        logs["real logs, joined"] = joined(args.folder)
    for name, pieces in logs.items():
        with tempfile.NamedTemporaryFile() as log:
            while log.tell() < args.megabytes * 10**6:
                log.write(next(pieces))
            log.flush()
            peer = ["grep", "-ciE", "-e", "error", "-e", "fail", log.name]
            runs = [(measure(peer), measure([args.binary, "explain", log.name])) for _ in range(5)]
        grep, (ours, memory) = min(run[0][0] for run in runs), min(run[1] for run in runs)
        print(f"{name:20} grep {grep:5.2f} s  whobroke {ours:5.2f} s  {ours / grep:4.1f}x  {memory} MiB")


if __name__ == "__main__":
    main()
