//! lit's GoogleTest format. Each program runs in shards, and their JSON then gives each test its own result.

use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::options::{Options, Order, cores};
use crate::outcome::{FAIL, Outcome, PASS, SKIPPED, TIMEOUT, UNRESOLVED, XFAIL};
use crate::paths::text;
use crate::pythonic::{exception, lines, quote, repr};
use crate::script::Job;
use crate::suite::{Config, GoogleFormat, Special, Suite, Test};

const SHARD_SIZE: usize = 512;

#[derive(Deserialize)]
struct Report {
    random_seed: Option<i64>,
    testsuites: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    testsuite: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    result: String,
    #[serde(default)]
    time: String,
    failures: Option<Vec<Failure>>,
}

#[derive(Deserialize)]
struct Failure {
    failure: String,
}

impl Report {
    fn read(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path)
            .map_err(|_| format!("shard JSON output does not exist: {}", path.display()))?;
        serde_json::from_str(&String::from_utf8_lossy(&bytes))
            .map_err(|error| format!("Failed to parse json file: {}: {error}", path.display()))
    }

    fn cases(&self) -> impl Iterator<Item = (&Group, &Case)> {
        let all =
            self.testsuites.iter().flat_map(|group| group.testsuite.iter().map(move |case| (group, case)));
        all.filter(|(_, case)| case.result != "SUPPRESSED")
    }
}

impl Case {
    fn complaints(&self) -> Option<String> {
        Some(self.failures.as_ref()?.iter().map(|it| format!("{}\n", it.failure)).collect())
    }
}

impl GoogleFormat {
    pub fn takes(&self, name: &str) -> bool {
        let has_prefix =
            self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| name.starts_with(prefix));
        has_prefix && !name.starts_with('.') && self.suffixes.iter().any(|suffix| name.ends_with(suffix))
    }

    fn words(&self, program: &Path, python: &str) -> Vec<String> {
        let python = program.extension().is_some_and(|ending| ending == "py").then(|| python.to_owned());
        self.run_under.iter().cloned().chain(python).chain([text(program)]).collect()
    }

    /// How many tests the program has. The error is a warning.
    pub fn count(&self, program: &Path, config: &Config, python: &str) -> Result<usize, String> {
        let words = self.words(program, python);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(["--gtest_list_tests", "--gtest_filter=-*DISABLED_*"]);
        let listed = command.env_clear().envs(&*config.environment).stderr(Stdio::inherit()).output();
        let complaint =
            |why: String| format!("unable to discover google-tests in {}: {why}", repr(&text(program)));
        let listed = listed.map_err(|error| complaint(error.to_string()))?;
        let output = String::from_utf8_lossy(&listed.stdout);
        if !listed.status.success() {
            return Err(complaint(format!("{}. Process output: {output}", listed.status)));
        }
        Ok(output.lines().filter(|line| line.starts_with("  ")).count())
    }
}

/// `count` is `None` for a program that could not list its tests.
pub fn shards(program: Special, count: Option<usize>, suite: &Suite, options: &Options) -> Vec<Special> {
    let with = |more: &[String], shard| {
        let name = [
            &[text(&program.file), suite.config.name.replace('/', "-"), std::process::id().to_string()],
            more,
        ]
        .concat();
        let json = count.map(|_| format!("{}.json", name.join("-")).into());
        Special { parts: [&program.parts, more].concat(), json, shard, ..program.clone() }
    };
    match count {
        None => vec![with(&["failed_to_discover_tests_from_gtest".to_owned()], None)],
        Some(_) if !options.gtest_sharding => vec![with(&[], None)],
        Some(count) => {
            let mut sizes = std::iter::successors(Some(SHARD_SIZE), |size| Some(size / 2));
            let size = sizes.find(|&size| size == 1 || count.div_ceil(size) >= cores()).unwrap_or(1);
            let total = count.div_ceil(size);
            (0..total)
                .map(|index| with(&[index.to_string(), total.to_string()], Some([index, total])))
                .collect()
        }
    }
}

/// What a test printed between its start and its failure.
fn printed_by(name: &str, output: &str) -> String {
    let is = |line: &str, mark: &str| {
        line.strip_prefix(mark)
            .and_then(|rest| rest.strip_prefix(name))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', ',']))
    };
    let own = lines(output).skip_while(|line| !is(line, "[ RUN      ] ")).skip(1);
    let text = own.take_while(|line| !is(line, "[  FAILED  ] ")).collect::<Vec<_>>().join("\n");
    if text.is_empty() { text } else { text + "\n\n" }
}

impl Job<'_> {
    pub fn run_shard(&self, format: &GoogleFormat) -> Outcome {
        let (options, test) = (&self.settings.options, self.test);
        let (Some(special), Some(json)) = (&test.special, test.json()) else { return Outcome::new(FAIL, "") };
        let shuffles = options.order == Order::Random;
        let mut variables = vec![
            ("GTEST_OUTPUT", format!("json:{}", json.display())),
            ("GTEST_SHUFFLE", u8::from(shuffles).to_string()),
        ];
        if let Some([index, total]) = special.shard {
            let given =
                |(name, own): (&'static str, usize)| (name, std::env::var(name).unwrap_or(own.to_string()));
            variables.extend([("GTEST_TOTAL_SHARDS", total), ("GTEST_SHARD_INDEX", index)].map(given));
        }
        if options.no_execute {
            return Outcome::new(PASS, "");
        }
        let words = [options.valgrind_words(), format.words(&special.file, &self.settings.python)].concat();
        let header = |variables: &[(&str, String)]| {
            let variables: Vec<String> =
                variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("Script(shard):\n--\n{} {}\n--\n", variables.join(" "), words.join(" "))
        };
        let mut state = self.state(Path::new("."));
        state.environment.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
        if let Some(filter) = options.only.as_ref().and_then(|only| filter(test, only)) {
            state.environment.insert("GTEST_FILTER".to_owned(), filter);
        }
        std::fs::remove_file(json).ok();
        let (code, printed) = match self.family.run(&words, &state.directory, &state.environment, true) {
            Ok((code, [output, _])) => (code, output.text()),
            Err(error) => return Outcome::new(UNRESOLVED, exception("OSError", &error.to_string())),
        };
        let everything = format!("\n{printed}\n--\nexit: {code}\n--\n");
        let report = match Report::read(json) {
            _ if self.family.is_stopped() => {
                return Outcome::new(
                    TIMEOUT,
                    format!("{}{everything}Reached timeout of {} seconds", header(&variables), self.timeout),
                );
            }
            Err(problem) => return Outcome::new(FAIL, header(&variables) + &everything + &problem),
            Ok(_) if code == 0 => return Outcome::new(PASS, ""),
            Ok(report) => report,
        };
        variables.extend(
            report.random_seed.filter(|_| shuffles).map(|seed| ("GTEST_RANDOM_SEED", seed.to_string())),
        );
        let mut output = header(&variables) + "\n";
        for (group, case) in report.cases().filter(|(_, case)| case.result != "SKIPPED") {
            let name = format!("{}.{}", group.name, case.name);
            let script = format!("Script:\n--\n{} --gtest_filter={name}\n--\n", words.join(" "));
            match case.complaints() {
                Some(complaints) => {
                    output += &format!("{script}{}{complaints}\n", printed_by(&name, &printed))
                }
                None if case.result != "COMPLETED" => output += &format!("{script}unresolved test result\n"),
                None => {}
            }
        }
        if report.cases().all(|(_, case)| case.failures.is_none()) {
            output += &everything;
        }
        Outcome::new(FAIL, output)
    }
}

/// What the names of a shard's tests begin with.
fn prefix(shard: &Test) -> Vec<String> {
    let parts = shard.parts();
    // Without sharding, lit takes off the directory and the program instead.
    parts[..parts.len().saturating_sub(2)].iter().map(|&part| part.to_owned()).collect()
}

/// A `GTEST_FILTER` for those of the named tests that are in the shard's program, if any is.
pub fn filter(shard: &Test, names: &[String]) -> Option<String> {
    if names.contains(&shard.name) && shard.json().is_some() {
        return Some("*".to_owned());
    }
    let start =
        format!("{} :: {}/", shard.suite.config.name, prefix(shard).join("/")).replace(" :: /", " :: ");
    let own = names.iter().filter_map(|name| name.strip_prefix(&start)).filter(|_| shard.json().is_some());
    // Which of a name's slashes was a dot is not known, and `?` matches both. A shard that died stands for all.
    let is_shard = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'/');
    let patterns: Vec<String> =
        own.map(|name| if is_shard(name) { "*".to_owned() } else { name.replace('/', "?") }).collect();
    (!patterns.is_empty()).then(|| patterns.join(":"))
}

/// The results of a shard's own tests, and whether the shard's is needed beside them.
pub fn split(shard: &Test, outcome: &Outcome) -> (Vec<(Test, Outcome)>, bool) {
    let Some(Ok(report)) = shard.json().map(|json| Report::read(json)) else { return (Vec::new(), true) };
    shard.json().map(std::fs::remove_file);
    let (file, mut start) = (shard.file(), outcome.start.unwrap_or_default());
    let own = |(group, case): (&Group, &Case)| {
        let command = format!("--gtest_filter={}.{}", group.name, case.name);
        let script = format!("Script:\n--\n{} {command}\n--\n", file.display());
        let (code, output) = match (case.result.as_str(), case.complaints()) {
            ("SKIPPED", _) => (SKIPPED, String::new()),
            (_, Some(complaints)) => {
                (if outcome.is_expected_to_fail { XFAIL } else { FAIL }, script + &complaints)
            }
            ("COMPLETED", None) => (PASS, String::new()),
            _ => (UNRESOLVED, script + "unresolved test result\n"),
        };
        let elapsed: f64 = case.time.trim_end_matches('s').parse().unwrap_or_default();
        start += elapsed;
        let parts = [prefix(shard), vec![group.name.clone(), case.name.clone()]].concat();
        let test = Test::special(
            &shard.suite,
            &shard.config,
            Special { parts, file: file.clone(), ..Special::default() },
        );
        let paste = code.is_failure.then(|| format!("{} {}", quote(&text(&file)), quote(&command)));
        (
            test,
            Outcome {
                elapsed: Some(elapsed),
                start: Some(start - elapsed),
                worker: outcome.worker,
                paste,
                ..Outcome::new(code, output)
            },
        )
    };
    let tests = report.cases().map(own).collect();
    (
        tests,
        outcome.code.is_failure
            && report.cases().all(|(_, case)| case.failures.is_none() || case.result == "SKIPPED"),
    )
}
