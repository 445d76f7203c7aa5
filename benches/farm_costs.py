#!/usr/bin/env python3
"""What a large log and a small build cost the server, beside Buildbot 4.3.0, with the same stock worker."""

import itertools
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from lab import PASSWORD, Lab, arguments, ask, cpu_seconds, free_port, open_lab, peak_mib, request, wait_until

BUILDS = 100
STEPS = 5
# About as many as LLVM has.
TESTS = 90_000

MASTER = """
from buildbot.plugins import schedulers, steps, util, worker
def builder(name, commands):
    shell = [steps.ShellCommand(name=f"s{{n}}", command=it) for n, it in enumerate(commands)]
    factory = util.BuildFactory(shell)
    return util.BuilderConfig(name=name, workernames=["w"], factory=factory, collapseRequests=False)
BuildmasterConfig = dict(
    buildbotNetUsageData=None,
    buildbotURL="http://127.0.0.1:{http}/",
    db=dict(db_url="{database}"),
    www=dict(port="tcp:{http}:interface=127.0.0.1"),
    protocols=dict(pb=dict(port="tcp:{stock}:interface=127.0.0.1")),
    workers=[worker.Worker("w", "{password}")],
    schedulers=[schedulers.ForceScheduler(name="force", builderNames=["log", "small"])],
    builders=[builder("log", ["cat {log}"]), builder("small", ["echo hello"] * {steps})],
)
"""


def write_log(path: Path) -> None:
    """200 MB of what ninja and lit print."""
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlucmfw", k=pick.randint(4, 11))) for _ in range(5000)]
    tests = itertools.cycle(["/".join(pick.choices(words, k=5)) for _ in range(TESTS)])
    with path.open("w") as log:
        for number in range(1, 10**9):
            folder, name = "/".join(pick.choices(words[:60], k=2)), "-".join(pick.choices(words, k=2))
            if number // 5000 % 2:
                log.write(f"PASS: LLVM :: {next(tests)}.ll ({number} of 9999999)\n")
            else:
                log.write(
                    f"[{number}/9999999] Building CXX object lib/{folder}/CMakeFiles/LLVM.dir/{name}.cpp.o\n"
                )
            if number % 1000 == 0 and log.tell() >= 200_000_000:
                return


def measure(
    server: subprocess.Popen[bytes], url: str, force: Callable[[str], object], size: int
) -> list[float]:
    """CPU seconds to take in the log, peak MiB by then, CPU seconds to serve it, and for each small build."""

    def cost(work: Callable[[], object]) -> float:
        before = cpu_seconds(server)
        work()
        # What follows a build counts too: Buildbot compresses the log, and we judge.
        last = -1.0
        while (now := cpu_seconds(server)) - last > 0.03:
            last = now
            time.sleep(1)
        return now - before

    def build(builder: str, first: int, last: int) -> None:
        for _ in range(first, last + 1):
            force(builder)
        path = f"{url}/api/v2/builders/{builder}/builds"
        wait_until(lambda: ask(f"{path}/{last}")["builds"][0]["complete"], pause=2)
        assert ask(f"{path}/{last}")["builds"][0]["results"] == 0

    def serve() -> None:
        build = ask(f"{url}/api/v2/builders/log/builds/1")["builds"][0]["buildid"]
        log = ask(f"{url}/api/v2/builds/{build}/steps/s0/logs")["logs"][0]["logid"]
        with request(f"{url}/api/v2/logs/{log}/raw") as reply:
            length = sum(map(len, iter(lambda: reply.read(1 << 20), b"")))
        # A stock worker mends line endings and bad UTF-8, and Buildbot adds remarks.
        assert abs(length - size) < size / 20, length

    wait_until(lambda: ask(f"{url}/api/v2/workers/w")["workers"][0]["connected_to"])
    cost(lambda: build("small", 1, 3))
    small = cost(lambda: build("small", 4, 3 + BUILDS)) / BUILDS
    return [cost(lambda: build("log", 1, 1)), peak_mib(server), cost(serve), small]


def whobroke(lab: Lab, log: Path) -> list[float]:
    def builder(name: str, commands: list[str]) -> str:
        steps = ", ".join(f"{{ name = 's{number}', run = '{run}' }}" for number, run in enumerate(commands))
        # Buildbot's builders here have no checkout either.
        keys = "workers = ['w']\ncommits = false\ncheckout = false"
        return f"[[builder]]\nname = '{name}'\n{keys}\nstep = [{steps}]\n"

    head = lab.commit("base")
    worker = "[[worker]]\nname = 'w'\npassword_file = 'password'\n"
    lab.configure(worker + builder("log", [f"cat {log}"]) + builder("small", ["echo hello"] * STEPS))
    server = lab.serve()
    lab.stock_worker("w", lab.stock_port)
    return measure(
        server,
        lab.url,
        lambda name: ask(f"{lab.url}/api/v1/builders/{name}/force", {"commit": head}),
        log.stat().st_size,
    )


def buildbot(lab: Lab, log: Path) -> list[float]:
    http, stock, master = free_port(), free_port(), lab.folder / "master"
    database, url = lab.database("buildbot") or "sqlite:///state.sqlite", f"http://127.0.0.1:{http}"
    database = database.replace("postgresql:", "postgresql+psycopg2:")
    master.mkdir()
    config = MASTER.format(http=http, stock=stock, database=database, password=PASSWORD, log=log, steps=STEPS)
    (master / "master.cfg").write_text(config)
    subprocess.check_call(
        ["buildbot-4.3.0", "create-master", "-q", "--db", database, str(master)], timeout=120
    )
    server = lab.spawn("master", "buildbot-4.3.0", "start", "--nodaemon", str(master))
    wait_until(lambda: ask(f"{url}/api/v2/builders/small"), 120)
    ids = {builder["name"]: builder["builderid"] for builder in ask(f"{url}/api/v2/builders")["builders"]}
    lab.stock_worker("w", stock)

    def force(name: str) -> object:
        call = {"jsonrpc": "2.0", "id": 1, "method": "force", "params": {"builderid": ids[name]}}
        return ask(f"{url}/api/v2/forceschedulers/force", call)

    return measure(server, url, force, log.stat().st_size)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--log", type=Path, help="take in this file instead of a generated one")
    parser.add_argument("--alone", action="store_true", help="leave Buildbot out")
    given = parser.parse_args()
    with open_lab(given) as lab:
        log = given.log.resolve() if given.log else lab.folder / "big.log"
        if not given.log:
            write_log(log)
        ours = whobroke(lab, log)
        theirs = [float("nan")] * len(ours) if given.alone else buildbot(lab, log)
        names = [
            f"CPU s to take in {log.stat().st_size / 1e6:.0f} MB",
            "peak MiB",
            "CPU s to serve it",
            "CPU s for a small build",
        ]
    print(f"{given.database:26} {'Buildbot':>9} {'whobroke':>9} {'ratio':>7}")
    for name, one, other in zip(names, theirs, ours, strict=True):
        print(f"{name:26} {one:9.4g} {other:9.4g} {one / other:7.1f}")


if __name__ == "__main__":
    main()
