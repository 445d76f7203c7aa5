"""`whobroke gpu check` beside llc stopped after its pass on each GPU: the same functions, and the time."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

PASS = "amdgpu-remove-incompatible-functions"


def timed(
    words: list[str], environment: dict[str, str]
) -> tuple[subprocess.CompletedProcess[str], float, float]:
    """Also gives the seconds, and the peak MiB of the largest process."""
    with tempfile.NamedTemporaryFile("r") as report:
        words, start = ["/usr/bin/time", "-qf%M", "-o", report.name, *words], time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, **environment})
        return done, time.perf_counter() - start, int(report.read()) / 1024


def compare(whobroke: str, llvm: str, module: Path) -> int:
    with tempfile.TemporaryDirectory() as cache:
        check = [whobroke, "gpu", "check", "--llvm", llvm, "--gpu", "all", "--format", "json", str(module)]
        done, ours, peak = timed(check, {"XDG_CACHE_HOME": cache})
    predicted = json.loads(done.stdout)["removed"]
    theirs, removed, differing = 0.0, 0, []
    for gpu, names in predicted.items():
        llc = [
            f"{llvm}/llc",
            f"-mcpu={gpu}",
            f"-pass-remarks={PASS}",
            f"-stop-after={PASS}",
            "-o",
            os.devnull,
        ]
        done, seconds, _ = timed([*llc, str(module)], {"LLVM_DISABLE_SYMBOLIZATION": "1"})
        real = re.findall("removing function '(.*)':", done.stderr)
        # llc gives no name for a function that has only a number.
        if sorted(real) != sorted("" if name.isdigit() else name for name in names):
            differing.append(gpu)
        theirs, removed = theirs + seconds, removed + len(real)
    print(
        f"| {module.name} | {llvm} | {len(predicted)} | {removed} | {', '.join(differing) or 'none'} |",
        end=" ",
    )
    print(f"{theirs:.1f} | {ours:.2f} | {theirs / ours:.1f} | {peak:.0f} |", flush=True)
    return len(differing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whobroke", help="a release build; it starts with an empty cache for each module")
    parser.add_argument("modules", type=Path, nargs="+")
    parser.add_argument("--llvm", action="append", required=True, help="a bin directory; may be repeated")
    given = parser.parse_args()
    print("| Module | LLVM | GPUs | Deletions | GPUs that differ | llc, s | Ours, s | Ratio | Our peak MiB |")
    print("|---" * 9 + "|")
    differing = sum(compare(given.whobroke, llvm, module) for module in given.modules for llvm in given.llvm)
    raise SystemExit(int(differing > 0))


if __name__ == "__main__":
    main()
