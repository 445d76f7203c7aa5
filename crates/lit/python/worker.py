"""Runs one test in its own format's code, in a process that was forked after all configs were loaded."""

from __future__ import annotations

import copy
import os
import traceback
from typing import Any

import lit.Test
import lit.TestRunner


def describe(result: Any) -> dict[str, Any]:
    output = result.output
    return {
        "code": vars(result.code),
        "output": output.decode(errors="replace") if isinstance(output, bytes) else str(output),
        "elapsed": result.elapsed,
        "attempts": [getattr(result, "attempts", 1), getattr(result, "max_allowed_attempts", None) or 1],
        "updates": [str(update or "") for update in getattr(result, "test_updater_outputs", [])],
        "metrics": {name: {"text": it.format(), "data": it.todata()} for name, it in result.metrics.items()},
        "parts": {name: describe(part) for name, part in result.microResults.items()},
    }


def execute(test: Any, lit_config: Any, marks: dict[str, bool], timeout: int, scratch: dict[str, str]) -> Any:
    # lit gives a worker a copy, so what one test does to its config no other sees.
    test = copy.deepcopy(test)
    os.environ.update(scratch)
    test.config.environment.update(scratch)
    lit_config.maxIndividualTestTime = test.config.maxIndividualTestTime = timeout
    test.xfail_not = test.xfail_not or marks["xfail_not"]
    test.unsupported_not, test.exclude_xfail = marks["unsupported_not"], marks["exclude_xfail"]
    if marks["xfail"]:
        test.xfails.append("*")
    if marks["unsupported"]:
        test.config.available_features.add("lit-unsupported-marker")
        test.unsupported.append("lit-unsupported-marker")
    try:
        result = test.config.test_format.execute(test, lit_config)
        if not isinstance(result, lit.Test.Result):
            result = lit.Test.Result(*result)
    except getattr(lit.TestRunner, "TestUpdaterException", ()) as error:
        result = lit.Test.Result(lit.Test.UNRESOLVED, str(error))
    except BaseException:
        result = lit.Test.Result(
            lit.Test.UNRESOLVED, f"Exception during script execution:\n{traceback.format_exc()}\n"
        )
    test.setResult(result)
    missing = test.getMissingRequiredFeatures() if result.code is lit.Test.UNSUPPORTED else []
    is_expected = bool(test.gtest_json_file) and test.isExpectedToFail()
    return {**describe(result), "missing": missing, "is_expected_to_fail": is_expected}
