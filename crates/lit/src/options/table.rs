//! Every option, with its help. The spellings are lit's.

use clap::{Arg, ArgAction, Command};

/// The long names, the short one, the name of the value or its choices, and the help.
type Row = (&'static str, Option<char>, &'static str, &'static str);

const LEVELS: &str = "off|failed|failed-or-flaky|all";

#[rustfmt::skip]
const SECTIONS: [(&str, &[Row]); 6] = [
    ("options", &[
        ("workers threads", Some('j'), "N", "Run this many tests at once [default: $LIT_MAX_WORKERS, or one for each core]"),
        ("param", Some('D'), "NAME=VAL", "Give the configs a parameter"),
        ("config-prefix", None, "NAME", "Look for NAME.cfg in place of lit.cfg"),
        ("version", None, "", "Print the version"),
    ]),
    ("Beyond lit", &[
        ("warm", None, "", "Start each heavily used tool once, and fork it for each command (Linux)"),
        ("watch", None, "", "Stay, and run tests again when they or their tools change"),
        ("in-process", None, "on|off|both", "Whether FileCheck, not, count and split-file run in the runner; both compares the two [default: on]"),
        ("causes", None, "", "End with the failures grouped by cause [default, but for -q]"),
        ("no-causes", None, "", "Leave that out"),
        ("python", None, "PROGRAM", "The interpreter for configs [default: python3]"),
        ("lit-package", None, "DIR", "Where the lit package is that configs import"),
        ("llvm-lit", None, "SCRIPT", "Take the parameters and the package from this llvm-lit, which CMake wrote"),
        ("python-workers", None, "", "Let the lit package run every test, as a fork of lit may need"),
    ]),
    ("Output", &[
        ("quiet", Some('q'), "", "Print only failures and a terse summary"),
        ("succinct", Some('s'), "", "Show progress, and no line for a test that passes"),
        ("verbose echo-all-commands", Some('v'), "", "Show the output of tests that fail"),
        ("show-all", Some('a'), "", "Show the output of all tests"),
        ("test-output", None, LEVELS, "Whose output is shown"),
        ("print-result-after", None, LEVELS, "Which tests get a line"),
        ("diagnostic-level", None, "error|warning|note", "Which messages of configs and the runner are shown"),
        ("terse-summary", None, "", "Count only failures at the end"),
        ("no-terse-summary", None, "", "Count all results at the end"),
        ("relative-paths", Some('r'), "", "List tests by their paths from here"),
        ("progress-bar", None, "", "Show progress and the time left [default on a terminal]"),
        ("no-progress-bar", None, "", "Show no progress"),
        ("min-output-interval", None, "SECONDS", "Redraw the bar no more often"),
        ("show-excluded", None, "", "List the excluded tests"),
        ("show-skipped", None, "", "List the skipped tests"),
        ("show-unsupported", None, "", "List the unsupported tests"),
        ("show-pass", None, "", "List the tests that passed"),
        ("show-flakypass", None, "", "List the tests that passed on a retry"),
        ("show-fixed", None, "", "List the tests that passed after an update"),
        ("show-xfail", None, "", "List the tests that failed as expected"),
        ("time-tests", None, "=N|all", "List the slowest tests, with a histogram [default: 20]"),
        ("output", Some('o'), "PATH", "Write the results as JSON"),
        ("xunit-xml-output", None, "PATH", "Write the results as JUnit XML"),
        ("resultdb-output", None, "PATH", "Write the results for ResultDB"),
        ("time-trace-output", None, "PATH", "Write the times as a Chrome trace"),
        ("report-failures-only", None, "", "Put only failures in those files"),
        ("use-unique-output-file-name", None, "", "Add random letters to those files' names"),
    ]),
    ("Running", &[
        ("path", None, "DIR", "Put this first in the tests' PATH"),
        ("timeout", None, "SECONDS", "Stop a test after this long; 0 is never"),
        ("max-retries-per-test", None, "N", "Try a failed test again, unless it or its config says how often"),
        ("max-failures", None, "N", "Stop after this many failures"),
        ("no-execute", None, "", "Take every test for passed"),
        ("allow-empty-runs", None, "", "Exit with 0 if the filters leave no test"),
        ("ignore-fail", None, "", "Exit with 0 even if tests fail"),
        ("update-tests", None, "", "Let the configs' updaters mend the tests that fail"),
        ("per-test-coverage", None, "", "Give each command an LLVM_PROFILE_FILE of its own"),
        ("skip-test-time-recording", None, "", "Do not write .lit_test_times.txt"),
        ("gtest-sharding", None, "", "Run each GoogleTest program in shards [default]"),
        ("no-gtest-sharding", None, "", "Run each GoogleTest program whole"),
        ("vg", None, "", "Run under Valgrind"),
        ("vg-leak", None, "", "Have Valgrind look for leaks"),
        ("vg-arg", None, "ARG", "Give Valgrind this argument"),
    ]),
    ("Selection", &[
        ("filter", None, "REGEX", "Run only the tests whose names match [default: $LIT_FILTER]"),
        ("filter-out", None, "REGEX", "Leave out the tests whose names match [default: $LIT_FILTER_OUT]"),
        ("filter-failed", None, "", "Run only the tests that failed last time"),
        ("order", None, "lexical|random|smart", "smart starts with the failed and the slowest [default: smart]"),
        ("shuffle", None, "", "The same as --order=random"),
        ("incremental", Some('i'), "", "Does nothing"),
        ("max-tests", None, "N", "Run no more than this many"),
        ("max-time", None, "SECONDS", "Stop the run after this long"),
        ("num-shards", None, "M", "Split the tests into this many parts [default: $LIT_NUM_SHARDS]"),
        ("run-shard", None, "N", "Run this part, from 1 [default: $LIT_RUN_SHARD]"),
        ("xfail", None, "LIST", "Expect these to fail; `;` parts them [default: $LIT_XFAIL]"),
        ("xfail-not", None, "LIST", "Expect these to pass [default: $LIT_XFAIL_NOT]"),
        ("exclude-xfail", None, "", "Leave out the tests that are expected to fail"),
        ("unsupported", None, "LIST", "Take these for unsupported [default: $LIT_UNSUPPORTED]"),
        ("unsupported-not", None, "LIST", "Run these whatever their UNSUPPORTED: says [default: $LIT_UNSUPPORTED_NOT]"),
    ]),
    ("Inspection", &[
        ("show-suites", None, "", "List the suites, and run nothing"),
        ("show-tests", None, "", "List the tests, and run nothing"),
        ("show-used-features", None, "", "List the features that tests ask about, and run nothing"),
        ("debug", None, "", "Say which configs are loaded"),
    ]),
];

/// Every use of an option is kept, since later ones adjust earlier ones.
fn argument(section: &'static str, &(names, short, value, help): &Row) -> Arg {
    let mut names = names.split(' ');
    let name = names.next().unwrap_or_default();
    let argument = Arg::new(name)
        .long(name)
        .visible_aliases(names)
        .short(short)
        .help(help)
        .help_heading(section)
        .action(ArgAction::Append);
    match value.strip_prefix('=') {
        _ if value.is_empty() => argument.num_args(0).default_missing_value(""),
        Some(value) => {
            argument.value_name(value).num_args(0..=1).require_equals(true).default_missing_value("20")
        }
        None if value.contains('|') => {
            argument.value_name("WHICH").value_parser(value.split('|').collect::<Vec<_>>())
        }
        None => argument.value_name(value).allow_negative_numbers(true),
    }
}

pub fn command() -> Command {
    Command::new("lit")
        .no_binary_name(true)
        .infer_long_args(true)
        .help_template("usage: lit [-h] [OPTION ...] TEST_PATH [TEST_PATH ...]\n\n{about}\n\n{all-args}\n")
        .override_usage("lit [OPTION ...] TEST_PATH [TEST_PATH ...]")
        .about("Runs lit's test suites. @FILE is the arguments in that file, one to a line, and $LIT_OPTS comes last.")
        .arg(Arg::new("paths").value_name("TEST_PATH").action(ArgAction::Append).help("A test, or a directory of them"))
        .args(SECTIONS.iter().flat_map(|(section, rows)| rows.iter().map(|row| argument(section, row))))
}
