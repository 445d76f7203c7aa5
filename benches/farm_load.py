#!/usr/bin/env python3
"""2,000 simulated workers, 200 streaming, 10,000 requests queued: is a line lost, is the API slow?"""

import asyncio
import multiprocessing
import random
import resource
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator

import pb_worker
from lab import PASSWORD, Lab, arguments, ask, cpu_seconds, open_lab, peak_mib, request, wait_until

WORKERS, STREAMING, QUEUED = 2000, 200, 10_000
SECONDS = 60
# Each build sends this many lines, five times a second.
BATCH = 100

CONFIG = f"""
[[worker]]
name = "w{{{{n}}}}"
password_file = "password"
matrix.n = {list(range(WORKERS))}
[template.any]
commits = false
checkout = false
step = [{{ name = "s", run = "stream" }}]
[[builder]]
extends = "any"
name = "b{{{{n}}}}"
workers = ["w{{{{n}}}}"]
matrix.n = {list(range(STREAMING))}
[[builder]]
extends = "any"
name = "idle"
workers = {[f"w{n}" for n in range(STREAMING, WORKERS)]}
"""


def batches(builder: str, number: str) -> range:
    """A build lasts 10 to 30 seconds."""
    return range(random.Random(builder + "/" + number).randint(50, 150))


def batch(builder: str, number: str, index: int) -> bytes:
    line = (
        f"[%d/99999] Building CXX object lib/Target/{builder}/CMakeFiles/CodeGen{number}.dir/File%x.cpp.o\n"
    )
    return "".join(
        line % (n, n * 2654435761 % 2**32) for n in range(index * BATCH, (index + 1) * BATCH)
    ).encode()


async def stream(environment: dict[str, str]) -> AsyncIterator[bytes]:
    build = environment["BUILDBOT_BUILDERNAME"], environment["BUILDBOT_BUILDNUMBER"]
    for index in batches(*build):
        yield batch(*build, index)
        await asyncio.sleep(0.2)


def simulate(port: int) -> None:
    async def everyone() -> None:
        await asyncio.gather(*(pb_worker.work(port, f"w{n}", PASSWORD, stream) for n in range(WORKERS)))

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(everyone())


def metric(lab: Lab, name: str) -> int:
    return int(request(f"{lab.url}/metrics").read().decode().split(f"\nwhobroke_{name} ")[1].split()[0])


def probe(lab: Lab, head: str) -> dict[str, list[float]]:
    """Milliseconds for each kind of request, each on a new connection, 50 times a second."""
    paths = [
        "/api/v2/builders",
        "/api/v2/builders/b{n}",
        "/api/v2/workers",
        "/api/v2/workers/w{n}",
        "/api/v2/builds?order=-buildid&limit=50",
        "/api/v2/builders/b{n}/builds?order=-number&limit=10",
        "/api/v2/builders/b{n}/builds/1/steps",
        "/api/v2/builders/b{n}/builds/1/steps/s/logs/stdio/contents?offset=100&limit=100",
        "/api/v1/builders/b{n}/builds/1/verdicts",
        "/api/v1/requests?builder=b{n}",
        "/api/v1/builders/b{n}/force",
        "/metrics",
    ]
    times, pick, started = defaultdict(list), random.Random(1), time.monotonic()
    for turn in range(SECONDS * 50):
        # Counted from when it was due, so that one slow reply also shows in those that it holds up.
        due, path = started + turn / 50, paths[turn % len(paths)]
        time.sleep(max(0, due - time.monotonic()))
        with request(
            lab.url + path.format(n=pick.randrange(STREAMING)), {"commit": head} if "force" in path else None
        ) as reply:
            reply.read()
        times[path].append((time.monotonic() - due) * 1000)
    return times


def percentile(times: list[float], share: float) -> float:
    return sorted(times)[int(len(times) * share)]


def main() -> None:
    with open_lab(arguments(__doc__).parse_args()) as lab:
        head = lab.commit("base")
        lab.configure(CONFIG)
        server = lab.serve()
        wait_until(lambda: ask(f"{lab.url}/api/v2/changes")["changes"])
        for n in range(QUEUED + 5 * STREAMING):
            ask(f"{lab.url}/api/v1/builders/b{n % STREAMING}/force", {"commit": head})
        workers = multiprocessing.Process(target=simulate, args=(lab.stock_port,), daemon=True)
        workers.start()
        wait_until(
            lambda: (
                metric(lab, "workers_connected") == WORKERS and metric(lab, "builds_running") == STREAMING
            ),
            120,
        )
        time.sleep(2)
        before = cpu_seconds(server), metric(lab, "log_bytes_total"), time.monotonic()
        times = probe(lab, head)
        elapsed = time.monotonic() - before[2]
        load = (
            (cpu_seconds(server) - before[0]) / elapsed,
            (metric(lab, "log_bytes_total") - before[1]) / elapsed / 1e6,
        )
        state = [
            metric(lab, name) for name in ["workers_connected", "builds_running", 'requests{state="queued"}']
        ]
        peak = peak_mib(server)
        for n in range(STREAMING):
            ask(f"{lab.url}/api/v1/workers/w{n}/pause", {})
        wait_until(lambda: metric(lab, "builds_running") == 0, 120)
        lines = wrong = 0
        builds = ask(f"{lab.url}/api/v2/builds?property=buildername")["builds"]
        for build in builds:
            name, number = build["properties"]["buildername"][0], str(build["number"])
            log = request(f"{lab.url}/api/v1/builders/{name}/builds/{number}/log").read()
            wrong += build["results"] != 0 or log != b"".join(
                batch(name, number, index) for index in batches(name, number)
            )
            lines += log.count(b"\n")
        workers.kill()
    print("at the end: {} workers, {} building, {} queued".format(*state))
    print(f"server: {load[0]:.0%} of a core for {load[1]:.1f} MB/s of logs; peak {peak:.0f} MiB")
    print(
        f"{lines} lines in {len(builds)} builds; {wrong} builds with a log that is not exactly what was sent"
    )
    for path, each in [*times.items(), ("all", [one for some in times.values() for one in some])]:
        print(f"p50 {percentile(each, 0.5):6.1f} ms   p99 {percentile(each, 0.99):6.1f} ms   {path}")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
