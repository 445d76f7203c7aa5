//! The output of one test. What is found there counts only if the test fails, and then only the
//! deepest cause does.

use whobroke_model::Kind;

use crate::clue::{Clue, Row, Strength, test_identity};
use crate::pattern::re;
use crate::window::{Cursor, Line};

const MAX_FOUND: usize = 500;
const SHOWN_OUTPUT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Running,
    Passed,
    /// With the kind and the headline to use if the output tells no more.
    Failed(Kind, &'static str),
}

pub(crate) const FAILED: Status = Status::Failed(Kind::Test, "failed");
pub(crate) const TIMED_OUT: Status = Status::Failed(Kind::Timeout, "timed out");

pub(crate) struct TestScope {
    pub runner: &'static str,
    pub name: String,
    pub status: Status,
    /// The runner's line that names the test.
    pub header: Row,
    /// The line of the command that failed.
    pub command: Option<Row>,
    pub reproduce: Option<String>,
    /// Whether the test runs other tests, whose names then say more than its own.
    pub is_suite: bool,
    /// Another name under which the runner's summary lists it.
    pub alias: Option<String>,
    /// Where its output starts.
    start: u64,
    found: Vec<Clue>,
    likeliest: Option<Clue>,
}

impl TestScope {
    pub fn new(runner: &'static str, name: &str, header: Line, status: Status) -> Self {
        Self {
            runner,
            name: name.to_owned(),
            status,
            header: header.into(),
            command: None,
            reproduce: None,
            is_suite: false,
            alias: None,
            start: header.seq,
            found: Vec::new(),
            likeliest: None,
        }
    }

    pub fn wants(&self, strength: Strength) -> bool {
        self.status != Status::Passed && self.likeliest.as_ref().is_none_or(|best| strength > best.strength)
    }

    pub fn add(&mut self, clue: Clue) {
        if !clue.is_certain() {
            if self.wants(clue.strength) {
                self.likeliest = Some(clue);
            }
        } else if self.found.len() < MAX_FOUND {
            self.found.push(clue);
        } else if clue.depth() > self.found[MAX_FOUND - 1].depth() {
            self.found[MAX_FOUND - 1] = clue;
        }
    }

    /// Forgets what was found after `seq`, because it came from a part of the test that passed.
    pub fn forget_since(&mut self, seq: u64) {
        self.found.retain(|clue| clue.seq() < seq);
        self.likeliest.take_if(|clue| clue.seq() >= seq);
    }

    /// The process is gone, and never gave this test's result.
    pub fn died(&mut self) {
        if self.status == Status::Running && !self.is_suite && self.found.is_empty() {
            self.status = Status::Failed(Kind::Crash, "the process ended during this test");
        }
    }

    /// What the enclosing test or step learns from this one, whose output ends before `at`.
    pub fn close(mut self, at: &Cursor, lane: u32) -> Vec<Clue> {
        let (kind, summary) = match self.status {
            Status::Passed => return Vec::new(),
            Status::Running => return self.cut_short(),
            Status::Failed(kind, summary) => (kind, summary),
        };
        if self.is_suite && self.found.iter().any(|clue| !clue.tests.is_empty()) {
            return self.inner_tests();
        }
        // `max_by` keeps the last of equals, and the first is wanted.
        let deepest = self.found.iter().enumerate().rev().max_by_key(|(_, clue)| clue.depth().0);
        let killed = self
            .likeliest
            .as_ref()
            .is_some_and(|clue| clue.kind == Kind::Crash && clue.strength > Strength::Weak(0.85));
        let mut clue = match deepest.filter(|(_, clue)| !killed || clue.depth().0 > 2).map(|(place, _)| place)
        {
            Some(place) => {
                let mut clue = self.found.remove(place);
                let siblings = self.found.iter().filter(|_| clue.depth().0 <= 2).take(2);
                let rows: Vec<Row> = siblings.flat_map(|other| other.rows.iter().take(3).cloned()).collect();
                clue.show_rows(rows);
                clue
            }
            None => self.guess(at, lane, summary),
        };
        let shared =
            clue.is_certain() && matches!(clue.kind, Kind::Crash | Kind::Sanitizer | Kind::Oom | Kind::Disk);
        // One missing library, or one line of a parameterised test, fails many tests alike.
        let alike = clue.kind == Kind::Dependency || (clue.rule == "gtest" && self.name.contains('/'));
        clue.cascade = alike.then(|| {
            clue.location.as_ref().map_or(clue.identity.clone(), |at| format!("{}:{}", at.file, at.line))
        });
        if !shared {
            if kind == Kind::Timeout {
                clue.headline = summary.to_owned();
            }
            if !clue.is_certain() || kind == Kind::Timeout {
                clue.identity.clear();
            }
            if !matches!(clue.kind, Kind::Crash | Kind::Gpu) || kind == Kind::Timeout {
                clue.kind = kind;
            }
            clue.identity = format!("{}\n{}", test_identity(&self.name), clue.identity);
        }
        clue.strength = Strength::Certain;
        clue.mention = false;
        clue.context.clear();
        clue.bare = false;
        clue.aliases.extend(self.alias);
        clue.aliases.append(&mut clue.tests);
        clue.tests.push(self.name);
        clue.reproduce = self.reproduce.or(clue.reproduce);
        clue.show_at(1, self.header);
        if let Some(command) = self.command {
            clue.show_at(8, command);
        }
        vec![clue]
    }

    /// With no recognised error, the likeliest line and the end of the output are the evidence.
    fn guess(&mut self, at: &Cursor, lane: u32, summary: &str) -> Clue {
        let mut clue = match self.likeliest.take() {
            Some(clue) if clue.strength >= Strength::Weak(0.2) => clue,
            _ => Clue::new(Kind::Test, self.runner, self.header.clone(), summary).weak(0.0),
        };
        let output = at.before_in(lane).take_while(|line| line.seq > self.start);
        clue.show(output.filter(is_output).take(SHOWN_OUTPUT));
        clue
    }

    fn inner_tests(mut self) -> Vec<Clue> {
        self.found.retain(|clue| !clue.tests.is_empty() || clue.depth().0 > 2);
        for clue in &mut self.found {
            clue.aliases.push(self.name.clone());
            clue.show_rows([self.header.clone()]);
            clue.reproduce = self.reproduce.clone().or(clue.reproduce.take());
        }
        self.found
    }

    /// The runner never gave a result, so whatever ended the process happened in this test.
    fn cut_short(mut self) -> Vec<Clue> {
        self.found.extend(self.likeliest.filter(|_| self.found.iter().all(|clue| clue.depth().0 < 3)));
        let fatal = |clue: &&mut Clue| {
            matches!(clue.kind, Kind::Crash | Kind::Sanitizer | Kind::Gpu | Kind::Timeout | Kind::Test)
        };
        if let Some(clue) = self.found.iter_mut().filter(|clue| clue.tests.is_empty()).find(fatal) {
            if !clue.is_certain() || matches!(clue.kind, Kind::Gpu | Kind::Timeout | Kind::Test) {
                clue.identity = format!("{}\n{}", test_identity(&self.name), clue.identity);
            }
            clue.strength = Strength::Certain;
            clue.tests.push(self.name);
            clue.reproduce = self.reproduce.or(clue.reproduce.take());
            clue.show_at(1, self.header);
        }
        self.found
    }
}

/// Whether the test printed the line, and not its runner or its shell.
fn is_output(line: &Line) -> bool {
    let bookkeeping = re!(
        r"^(?:\+ |# (?:executed command|\.---|error: command failed)|Command Output|FileCheck command line|Exit Code)|RUN: at line"
    );
    line.text.bytes().any(|byte| byte.is_ascii_alphanumeric()) && !bookkeeping.is_match(line.text)
}
