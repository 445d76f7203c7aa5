#!/usr/bin/env python3
"""Estimate the accuracy of `whobroke explain` on projects that its rules have never seen.

usage: cross_validate.py WHOBROKE FOLDER

FOLDER holds <case>.log files and a labels.jsonl whose rows have `case`, `project` and
`cause_lines`. Each project is scored with every rule disabled that yields a finding in that
project's logs and in no other's: without the project, the rule might not have been written.
A last row disables all the rules of crates/triage/rules that yield findings anywhere.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RULES = Path(__file__).resolve().parent.parent / "crates" / "triage" / "rules"
Findings = list[dict[str, Any]]


@dataclass
class Case:
    log: Path
    project: str
    cause: set[int]


def explain(binary: str, case: Case, disabled: set[str]) -> Findings:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as rules:
        rules.write(f"disable = {json.dumps(sorted(disabled))}\n")
        rules.flush()
        command = [binary, "explain", "--format", "json", "--rules", rules.name, str(case.log)]
        findings: Findings = json.loads(subprocess.run(command, capture_output=True).stdout)["findings"]
        return findings


def score(title: str, binary: str, cases: list[Case], disabled: dict[str, set[str]]) -> list[Findings]:
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda case: explain(binary, case, disabled[case.project]), cases))
    hits = [
        [any(row["line"] in case.cause for row in finding["excerpt"]) for finding in report]
        for case, report in zip(cases, reports, strict=True)
    ]
    found = 100 * sum(any(hit) for hit in hits) / len(cases)
    first = 100 * sum(any(hit[:1]) for hit in hits) / len(cases)
    print(f"{title:32} any {found:5.1f}  first {first:5.1f}")
    return reports


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    binary, folder = sys.argv[1], Path(sys.argv[2])
    rows = map(json.loads, (folder / "labels.jsonl").read_text().splitlines())
    cases = [Case(folder / f"{row['case']}.log", row["project"], set(row["cause_lines"])) for row in rows]
    rules = [rule for file in RULES.glob("*.toml") for rule in tomllib.loads(file.read_text())["rule"]]
    yielding = {rule["name"] for rule in rules if rule.get("role") not in ("symptom", "success", "ignore")}

    users: dict[str, set[str]] = defaultdict(set)
    for case, report in zip(cases, score("all rules", binary, cases, defaultdict(set)), strict=True):
        for finding in report:
            users[finding["rule"]].add(case.project)
    own = {case.project: {rule for rule in yielding if users[rule] == {case.project}} for case in cases}
    score("without each project's own rules", binary, cases, own)
    score("without any TOML rule", binary, cases, defaultdict(lambda: yielding))


if __name__ == "__main__":
    main()
