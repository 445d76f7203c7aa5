"""whobroke lit beside the `lit` on PATH, on suites that this makes: what the runner itself costs."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

CONFIG = """import lit.formats
config.name = "bench"
config.suffixes = [".t"]
config.test_format = lit.formats.ShTest()
"""
TESTS_A_FOLDER = 100


def suite(root: Path, count: int) -> Path:
    folder = root / str(count)
    for number in range(count):
        test = folder / "a-component" / f"a-folder-{number // TESTS_A_FOLDER}" / f"a-regression-{number}.t"
        test.parent.mkdir(parents=True, exist_ok=True)
        test.write_text("RUN: true\n")
    (folder / "lit.cfg.py").write_text(CONFIG)
    return folder


def run(words: list[str]) -> tuple[float, float]:
    """The seconds, and the peak MiB of the largest process."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        subprocess.check_call(["/usr/bin/time", "-f%M", "-o", report.name, *words], stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, int(report.read()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whobroke", help="a release build")
    parser.add_argument("--only", default="", help="run just the cases with this in their names")
    given = parser.parse_args()
    cases = [
        ("One test, from start to exit", 1, 30, []),
        ("5,000 trivial tests", 5_000, 3, []),
        ("Discovery of 50,000 files", 50_000, 5, ["--show-tests"]),
        ("90,000 trivial tests, with a JSON report", 90_000, 1, ["-o", "/dev/null"]),
    ]
    print("| Case | lit, s | Ours, s | Ratio | Peak MiB, theirs and ours |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name, count, rounds, options in (case for case in cases if given.only in case[0]):
            arguments = [*options, str(suite(Path(root), count))]
            runs = [
                [run([*lit, *arguments]) for lit in [["lit"], [given.whobroke, "lit"]]] for _ in range(rounds)
            ]
            (theirs, their_peak), (ours, our_peak) = (min(column) for column in zip(*runs, strict=True))
            print(f"| {name} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.1f} |", end=" ")
            print(f"{their_peak:.0f}, {our_peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
