"""Our FileCheck beside LLVM 22's: on real calls, on those with damaged input, and on three hard cases.

The calls are those that LLVM's tests make. TESTS is a copy of them whose lit config takes -Dfilecheck=.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

REAL = "/usr/lib/llvm-22/bin/FileCheck"
RECORDER = """#!/bin/sh
call=$(mktemp -d "{calls}/XXXXXXXX")
printf '%s\\0' "$PWD" "$@" >"$call/words"
case "$*" in *input-file*) : >"$call/input" ;; *) cat >"$call/input" ;; esac
exec {real} "$@" <"$call/input"
"""


@dataclass
class Call:
    directory: str
    arguments: list[str]
    input: Path

    def run(self, program: str, text: bytes) -> tuple[int, bytes]:
        words = ["FileCheck", *self.arguments]
        done = subprocess.run(words, executable=program, input=text, cwd=self.directory, capture_output=True)
        return done.returncode, done.stderr

    def seconds(self, program: str, rounds: int) -> float:
        """The best time of a whole process."""
        os.chdir(self.directory)
        files = [(os.POSIX_SPAWN_OPEN, 0, str(self.input), os.O_RDONLY, 0)]
        files += [(os.POSIX_SPAWN_OPEN, output, os.devnull, os.O_WRONLY, 0) for output in [1, 2]]
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            os.waitpid(os.posix_spawn(program, [program, *self.arguments], {}, file_actions=files), 0)
            times.append(time.perf_counter() - start)
        return min(times)

    def kib(self, program: str) -> int:
        with self.input.open() as text, tempfile.NamedTemporaryFile("r") as report:
            words = ["/usr/bin/time", "-qf%M", "-o", report.name, program, *self.arguments]
            subprocess.run(words, stdin=text, capture_output=True, cwd=self.directory)
            return int(report.read())


def record(tests: Path, calls: Path, *selection: str) -> list[Call]:
    if not calls.exists():
        calls.mkdir(parents=True)
        recorder = calls.with_name("record-FileCheck")
        recorder.write_text(RECORDER.format(calls=calls, real=REAL))
        recorder.chmod(0o755)
        lit = ["lit", "-q", "--order=lexical", f"-Dfilecheck={recorder}", *selection]
        subprocess.run(lit, cwd=tests, stdout=subprocess.DEVNULL)
    found = []
    for call in calls.iterdir():
        directory, *arguments = os.fsdecode((call / "words").read_bytes()).split("\0")[:-1]
        found.append(Call(directory, arguments, call / "input"))
    return sorted(found, key=lambda call: call.arguments)


def damage(text: bytes, chance: random.Random) -> bytes:
    """Drops, doubles, swaps or alters a few lines."""
    lines = text.splitlines(keepends=True)
    for _ in range(chance.randint(1, 3)):
        at, kind = chance.randrange(len(lines)), chance.randrange(4)
        if kind == 0:
            lines[at] = b""
        elif kind == 1:
            lines[at] *= 2
        elif kind == 2:
            lines[at - 1], lines[at] = lines[at], lines[at - 1]
        else:
            cut = chance.randint(0, len(lines[at]))
            lines[at] = lines[at][:cut] + chance.choice([b"", b"0", b"x", b" "]) + lines[at][cut + 1 :]
    return b"".join(lines)


def compare_damaged(ours: str, calls: list[Call], count: int) -> None:
    calls = [call for call in calls if call.input.stat().st_size]

    def one(seed: int) -> tuple[int, bool, bool]:
        call = calls[seed % len(calls)]
        text = damage(call.input.read_bytes(), random.Random(seed))
        expected, actual = call.run(REAL, text), call.run(ours, text)
        if expected != actual:
            print(f"seed {seed} differs: {call}")
        return expected[0], expected[0] != actual[0], expected[1] != actual[1]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        codes, other_code, other_text = zip(*pool.map(one, range(count)), strict=True)
    failed = count - codes.count(0)
    print(f"{count} damaged inputs, of which {failed} fail:", end=" ")
    print(f"{sum(other_code)} exit codes and {sum(other_text)} texts differ")


def hard_cases(tests: Path, work: Path) -> dict[str, Call]:
    def made(name: str, checks: list[str], lines: list[str]) -> Call:
        (work / f"{name}.check").write_text("\n".join(checks) + "\n")
        (work / f"{name}.input").write_text("\n".join(lines) + "\n")
        return Call(str(work), [f"{name}.check"], work / f"{name}.input")

    bf16 = max(record(tests, work / "bf16", "CodeGen/AMDGPU/bf16.ll"), key=lambda it: it.input.stat().st_size)
    # Nearly every function then fails, as after a change to how they end.
    (work / "bf16.input").write_bytes(bf16.input.read_bytes().replace(b"s_setpc_b64", b"s_swappc_b64"))
    loads = [f"  %v{n} = load i32, ptr @global{n}, align 4" for n in range(1000)]
    random.Random(1).shuffle(loads)
    dags = [f"CHECK-DAG: %{{{{[a-z0-9]+}}}} = load {{{{.*}}}} @global{n}," for n in range(1000)]
    chain = [f"CHECK-NEXT: [[V{n}:%.*]] = add i32 [[V{n - 1}]], [[#N+{n}]]" for n in range(1, 20_000)]
    adds = [f"  %t{n} = add i32 %t{n - 1}, {n + 7}" for n in range(1, 20_000)]
    return {
        "`bf16.ll`, passing": bf16,
        "`bf16.ll`, failing": Call(bf16.directory, bf16.arguments, work / "bf16.input"),
        "1,000 shuffled regex `CHECK-DAG`s": made("dags", dags, loads),
        "20,000 lines with variables": made(
            "chain", ["CHECK: [[V0:%.*]] = [[#N:]]", *chain], ["%t0 = 7", *adds]
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whobroke", type=Path, help="a release build")
    parser.add_argument("tests", type=Path)
    parser.add_argument("work", type=Path, help="where the recorded calls are kept for the next run")
    parser.add_argument("--shards", default="20", help="record one in so many of the tests")
    parser.add_argument("--damaged", type=int, default=20_000, help="how many damaged inputs to compare on")
    given = parser.parse_args()
    tests, work = given.tests.resolve(), given.work.resolve()
    subprocess.check_call([given.whobroke, "tools", "install", work / "bin"], stdout=subprocess.DEVNULL)
    ours = str(work / "bin" / "FileCheck")
    calls = record(tests, work / "calls", "--num-shards", given.shards, "--run-shard", "1", ".")

    print("| Case | FileCheck 22, ms | Ours, ms | Ratio | Peak MiB, theirs and ours |\n|---|---|---|---|---|")
    cases = {f"{len(calls)} real calls": calls} | {
        name: [call] for name, call in hard_cases(tests, work).items()
    }
    for name, group in cases.items():
        rounds = 3 if len(group) > 1 else 7
        times = [[call.seconds(program, rounds) for program in [REAL, ours, "/bin/true"]] for call in group]
        real, mine, empty = (sum(column) * 1000 for column in zip(*times, strict=True))
        peaks = [(call.kib(REAL) / 1024, call.kib(ours) / 1024) for call in group]
        tightest = max(peaks, key=lambda pair: pair[1] / pair[0])
        assert all(
            call.run(REAL, text) == call.run(ours, text)
            for call in group
            for text in [call.input.read_bytes()]
        )
        print(
            f"| {name} | {real - empty:.1f} | {mine - empty:.1f} | {(real - empty) / (mine - empty):.1f} |",
            end=" ",
        )
        print(f"{tightest[0]:.1f}, {tightest[1]:.1f} |", flush=True)
    if given.damaged:
        compare_damaged(ours, calls, given.damaged)


if __name__ == "__main__":
    main()
