"""How long each page takes with a large history, and the first screen of a 2 GB log."""

import argparse
import hashlib
import json
import random
import sqlite3
import statistics
import struct
import subprocess
import time
from typing import Any
from urllib.parse import quote

from lab import Lab, arguments, ask, open_lab, request, wait_until

BUILDERS = 200
BUILDS_EACH = 500
TESTS = 90_000
# Each build stands for so many commits, whose other requests were merged into its own.
COMMITS_A_BUILD = 3
SECONDS_A_COMMIT = 600
CULPRITS = 12
ROUNDS = 60

SUITE = f"""
seq {TESTS} | sed 's/.*/PASS: LLVM :: CodeGen\\/AMDGPU\\/test-&.ll (& of {TESTS})/'
test ! -e broken || {{ echo 'FAIL: LLVM :: CodeGen/AMDGPU/new.ll (1 of 1)'; exit 1; }}
"""
# It differs from line to line, and its one error is in the middle.
FLOOD = """
half() { seq 9900000 | sed 's|.*|[&/9900000] Building CXX object lib/Target/AMDGPU/CMakeFiles/LLVMAMDGPUCodeGen.dir/SI&.cpp.o|'; }
half; echo "lib/SIFold.cpp:12:3: error: use of undeclared identifier 'Reg'"; half; exit 1
"""  # noqa: E501


def digest(*parts: object) -> str:
    return hashlib.sha1(repr(parts).encode()).hexdigest()


def test_name(number: int) -> str:
    return f"LLVM :: CodeGen/AMDGPU/test-{number}.ll"


def bitmap(ids: set[int]) -> bytes:
    """Roaring's portable format, without runs."""
    groups = {
        key: sorted(one & 0xFFFF for one in ids if one >> 16 == key) for key in {one >> 16 for one in ids}
    }
    heads, offsets, bodies = b"", b"", b""
    for key, lows in sorted(groups.items()):
        heads += struct.pack("<HH", key, len(lows) - 1)
        offsets += struct.pack("<I", 8 + 8 * len(groups) + len(bodies))
        if len(lows) > 4096:
            bodies += sum(1 << low for low in lows).to_bytes(8192, "little")
        else:
            bodies += struct.pack(f"<{len(lows)}H", *lows)
    return struct.pack("<II", 12346, len(groups)) + heads + offsets + bodies


class History:
    """Adds generated builds to a real history. One in ten fails, and a third of the builders are red."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database, self.chance = database, random.Random(5)
        self.tests = dict(database.execute("SELECT name, id FROM test"))
        self.all_passed = database.execute("SELECT passed FROM test_run").fetchone()[0]
        # The costliest kind of set: nine tests in ten, at random.
        self.scattered = bitmap({one for one in self.tests.values() if self.chance.random() < 0.9})
        count = BUILDS_EACH * COMMITS_A_BUILD
        self.times = [int(time.time()) - (count - n) * SECONDS_A_COMMIT for n in range(count)]
        self.changes = [
            self.add(
                "change",
                branch="main",
                commit_id=digest(n),
                author="author <author@example.test>",
                message=f"{self.subject(n)}\n\n" + "The reason for it. " * 30,
                files="[]",
                unsettles="[]",
                committed=self.times[n],
                seen=self.times[n],
                pull=n,
            )
            for n in range(count)
        ]

    @staticmethod
    def subject(commit: int) -> str:
        return f"[AMDGPU] Fold the operands of instruction number {commit} (#{commit})"

    def add(self, table: str, **row: Any) -> int:
        values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
        insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return self.database.execute(insert, values).lastrowid or 0

    def failures(self, builder: int, number: int) -> list[tuple[int, dict[str, Any]]]:
        """Each a test's number and its verdict."""
        culprit = builder % CULPRITS
        first_bad = BUILDS_EACH - 1 - culprit
        if builder < BUILDERS // 3 and number >= first_bad:
            commit = first_bad * COMMITS_A_BUILD
            blame = {"kind": "introduced", "commit": digest(commit), "subject": self.subject(commit)}
            more = {"author": "author", "email": "", "last_good": digest(commit - 1), "confidence": 0.999}
            later = {"kind": "already_broken", "since": digest(commit)}
            tests = range(1000 * culprit + 1000, 1000 * culprit + (1500 if culprit == 0 else 1005))
            return [(test, blame | more if number == first_bad else later) for test in tests]
        flaky, undecided = {"kind": "flaky", "rate": 0.05}, {"kind": "undecided", "missing": "more builds"}
        verdict = self.chance.choices([None, flaky, undecided], [90, 7, 3])[0]
        return [(int(self.chance.paretovariate(0.7)) % 900 + 1, verdict)] if verdict else []

    def build(self, builder: int, number: int) -> None:
        name, worker, last = f"builder-{builder}", f"worker-{builder}", (number + 1) * COMMITS_A_BUILD - 1
        failures, started = self.failures(builder, number), self.times[last]
        result = "failure" if failures else "success"
        common = {"builder": name, "branch": "main", "scheduler": "commit", "created": started, "body": "{}"}
        asked = [
            self.add(
                "request",
                **common,
                **dict.fromkeys(["fork", "clean", "not_before"], 0),
                commit_id=digest(commit),
                change=self.changes[commit],
                state="merged",
            )
            for commit in range(number * COMMITS_A_BUILD, last + 1)
        ][-1]
        build = self.add(
            "build",
            builder=name,
            number=number + 1,
            recipe="r",
            commit_id=digest(last),
            worker=worker,
            reason="head",
            result=result,
            judged=1,
            started=started,
            finished=started + 540,
            request=asked,
        )
        self.database.execute("UPDATE request SET state = 'done', build = ? WHERE id = ?", [build, asked])
        for step_name, outcome in [("checkout", "success"), ("compile", "success"), ("check", result)]:
            body = {"name": step_name, "result": outcome, "seconds": 180, "first_line": 1}
            step = self.add("step", build=build, name=step_name, result=outcome, body=body, started=started)
        passed = self.scattered if number >= BUILDS_EACH - 60 else self.all_passed
        failed = bitmap({self.tests[test_name(test)] for test, _ in failures})
        self.add("test_run", step=step, passed=passed, failed=failed)
        for position, (test, verdict) in enumerate(failures):
            signature, verdict = f"v1:{digest('test', test)[:16]}", verdict | {"evidence": "generated"}
            finding = {
                "kind": "test",
                "headline": f"test-{test}.ll:7: CHECK: expected string not found in input",
                "signature": signature,
                "test": test_name(test),
                "count": 1,
                "rule": "lit",
                "excerpt": [{"line": line, "text": "  v_mov_b32_e32 v0, s0 ; " * 4} for line in range(1, 31)],
            }
            key = self.tests[test_name(test)]
            self.add("finding", step=step, signature=signature, position=position, body=finding, test=key)
            flake = {}
            if verdict["kind"] == "flaky":
                flake = {"flaky_step": "check", "flaky_name": test_name(test)}
            self.add("verdict", build=build, signature=signature, kind=verdict["kind"], body=verdict, **flake)
            if culprit := verdict.get("commit"):
                place = {"builder": name, "worker": worker, "build": number + 1, "step": "check"}
                rest = {"step_number": 3, "projects": [], "link": "", "finding": finding, "verdict": verdict}
                state = {"status": "open", "branch": "main", "last_bad": digest(last), "announced": True}
                self.add(
                    "breakage",
                    builder=name,
                    signature=signature,
                    culprit=culprit,
                    landed=culprit,
                    followed=1,
                    is_open=1,
                    body=place | rest | state,
                )


def configure(lab: Lab) -> None:
    numbers = f"matrix.n = {list(range(BUILDERS))}\n"
    lab.configure(
        f"[[worker]]\nname = 'worker-{{{{n}}}}'\npassword_file = 'password'\n{numbers}"
        f"[[builder]]\nname = 'builder-{{{{n}}}}'\nworkers = ['worker-{{{{n}}}}']\n{numbers}"
        "step = [{ name = 'check', run = 'true' }]\n"
        "[[builder]]\nname = 'real'\nstep = [{ name = 'check', run = 'sh suite' }]\n"
        "[[builder]]\nname = 'flood'\ncommits = false\nstep = [{ name = 'compile', run = 'sh flood' }]\n",
        poll="200ms",
    )


def is_judged(lab: Lab, builder: str, number: int) -> bool:
    return bool(ask(f"{lab.url}/api/v1/builders/{builder}/builds/{number}/verdicts")["judged"])


def fill(lab: Lab) -> None:
    """Leaves a real investigation and the generated history in the lab's database."""
    for name, script in [("suite", SUITE), ("flood", FLOOD)]:
        (lab.folder / "repo" / name).write_text(script)
    lab.commit("base")
    port, lab.postgres_port = lab.postgres_port, None
    configure(lab)
    server = lab.serve()
    wait_until(lambda: is_judged(lab, "real", 1))
    lab.git("checkout", "-q", "--detach")
    for commit in range(20):
        if commit == 12:
            (lab.folder / "repo" / "broken").touch()
        lab.commit(f"change {commit}")
    lab.git("checkout", "-q", "-B", "main")
    wait_until(lambda: is_judged(lab, "real", 2))
    server.terminate()
    server.wait()

    with sqlite3.connect(lab.folder / "state" / "history.sqlite") as database:
        history = History(database)
        for number in range(BUILDS_EACH):
            for builder in range(BUILDERS):
                history.build(builder, number)
    database.close()
    if port is not None:
        place = ["copy", "--config", "whobroke.toml", "--state", "state"]
        subprocess.check_call([lab.whobroke, "backup", *place], cwd=lab.folder)
        lab.postgres_port = port
        configure(lab)
        subprocess.check_call([lab.whobroke, "restore", *place], cwd=lab.folder)
    with (lab.folder / "whobroke.toml").open("a") as config:
        config.write("[blame]\nbudget = 0\n")


def pages() -> dict[str, list[str]]:
    """Each kind of page, with the addresses that are asked in turn."""
    builders, last = range(0, BUILDERS, 7), BUILDS_EACH * COMMITS_A_BUILD - 1
    culprits = [(BUILDS_EACH - 1 - culprit) * COMMITS_A_BUILD for culprit in range(CULPRITS)]
    return {
        "Now": [""],
        "Commit": [f"commits/{digest(n)}" for n in [*culprits, *range(0, last, 100)]],
        "Pull request": [f"pulls/{n}" for n in culprits],
        "Builders": ["builders"],
        "Builder": [f"builders/builder-{n}" for n in builders],
        "Build": [f"builders/builder-{n}/builds/{BUILDS_EACH}" for n in builders if n % CULPRITS],
        "Build with 500 failures": [f"builders/builder-0/builds/{BUILDS_EACH}"],
        "Investigation": ["builders/real/builds/2/investigation"],
        "Grid": ["grid", "grid?before=700"],
        "Flakiest tests": ["tests"],
        "Test history": [f"tests?name={quote(test_name(n))}" for n in [1, 2, 1000, 2001, 77777]],
        "Search": ["find?q=test-4242", "find?q=AMDGPU", "find?q=nothing"],
        "Handover": ["handover?since=365d"],
        "Workers": ["workers"],
        "Worker": [f"workers/worker-{n}" for n in builders],
        "Queue": ["queue"],
        "Badge": ["badge.svg", "badges/builder-1.svg"],
        "2 GB log, at its cause": ["builders/flood/builds/1/log"],
        "2 GB log, at any line": [f"builders/flood/builds/1/log?line={n * 330_000}" for n in range(ROUNDS)],
    }


def measure(lab: Lab, given: argparse.Namespace) -> None:
    fill(lab)
    server = lab.serve()
    ask(f"{lab.url}/api/v1/builders/flood/force", {})
    wait_until(lambda: is_judged(lab, "flood", 1))
    with request(f"{lab.url}/api/v1/builders/flood/builds/1/log") as log:
        size = sum(map(len, iter(lambda: log.read(1 << 20), b"")))
    # Nothing that the server holds in memory helps the first request.
    server.terminate()
    server.wait()
    lab.serve()
    builds = ask(f"{lab.url}/api/v2/builds?limit=1")["meta"]["total"]
    print(f"{given.database}: {builds} builds, and a log of {size / 1e9:.2f} GB")
    assert b"undeclared identifier" in request(f"{lab.url}/builders/flood/builds/1/log").read()
    print("| Page | Median, ms | p95, ms | Slowest, ms | KiB |\n|---|---|---|---|---|")
    for name, addresses in pages().items():
        times, longest = [], 0
        for turn in range(ROUNDS):
            start = time.perf_counter()
            with request(f"{lab.url}/{addresses[turn % len(addresses)]}") as reply:
                longest = max(longest, len(reply.read()))
            times.append((time.perf_counter() - start) * 1000)
        figures = [
            statistics.median(times),
            statistics.quantiles(times, n=20)[-1],
            max(times),
            longest / 1024,
        ]
        print(f"| {name} |", *(f"{figure:.0f} |" for figure in figures), flush=True)
    if given.stay:
        input(f"The pages are at {lab.url}/ until you press Enter.")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--stay", action="store_true", help="keep the server up, to look at the pages")
    given = parser.parse_args()
    with open_lab(given) as lab:
        measure(lab, given)


if __name__ == "__main__":
    main()
