//! What release 1 stored opens whole, and its work goes on. The fixtures' README says what they hold.
//!
//! Nothing here depends on which experiments an investigation asks for, or on how many.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use whobroke_store::Store;

use crate::fake_github::{GitHub, TOKEN};
use crate::farm::cluster::postgres;
use crate::farm::{Farm, Process};
use crate::mail::Mailpit;
use crate::servers::free_port;
use crate::support::{Sandbox, text, verdicts, wait_until};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/release-1");
/// The arguments that name the config and the state directory of a `Farm`.
const STATE: &str = "--config ../farm.toml --state ../farm";
/// These files mend all that is broken at the head of either repository.
const FIX: &[(&str, &str)] =
    &[("tests/div", "true"), ("tests/mul", "true"), ("tests/rotate", "true"), ("tests/shift", "true")];

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Checks that `new` says all that `old` did. An object may have gained fields.
#[track_caller]
fn assert_extends(new: &Value, old: &Value, place: &str) {
    match old {
        Value::Object(fields) => {
            for (name, old) in fields {
                assert_extends(&new[name], old, &format!("{place} .{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "the length of {place}");
            for (index, old) in items.iter().enumerate() {
                assert_extends(&new[index], old, &format!("{place} [{index}]"));
            }
        }
        // serde_json may change a number's last digit each time that it reads one.
        Value::Number(number) if number.is_f64() => {
            let difference = new.as_f64().unwrap_or(f64::NAN) - number.as_f64().unwrap();
            assert!(difference.abs() < 1e-12, "{place} was {old}, and is {new}");
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// One archive of fixtures, unpacked into `../release-1`, and its repository.
struct Stored {
    sandbox: Sandbox,
}

/// The PostgreSQL that a test upgrades in, or else SQLite.
#[derive(Default)]
struct Database<'a> {
    /// The `[store]` table that names it.
    table: String,
    url: String,
    _server: Option<Process<'a>>,
}

impl Stored {
    fn unpack(archive: &str, bundle: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!("git clone -q -b main '{FIXTURES}/{bundle}' . && git remote remove origin"));
        sandbox.ok(&format!("mkdir ../release-1 && tar -xf '{FIXTURES}/{archive}' -C ../release-1"));
        let stored = Self { sandbox };
        stored.configure(&Database::default());
        stored
    }

    /// Writes a config for the commands. Starting a `Farm` replaces it.
    fn configure(&self, database: &Database) {
        let config = format!("[project]\nrepo = 'project'\n{}{}", database.table, fixture("farm.toml"));
        self.sandbox.write("../farm.toml", config);
    }

    fn use_postgres(&self) -> Database<'_> {
        let port = free_port();
        let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
        let table = format!("[store]\ndatabase = '{url}'\n");
        let database = Database { table, url, _server: Some(postgres(&self.sandbox, port)) };
        self.configure(&database);
        database
    }

    fn restore(&self) {
        self.sandbox.ok(&format!("whobroke restore ../release-1/backup {STATE}"));
    }

    /// The commit with this tag.
    fn commit(&self, tag: &str) -> String {
        self.sandbox.ok(&format!("git rev-parse {tag}"))
    }

    fn ask(&self, command: &str) -> Value {
        self.sandbox.sh(&format!("whobroke {command} --format json {STATE}")).json()
    }

    /// What release 1 answered, by question.
    fn answers(&self, file: &str) -> BTreeMap<String, Value> {
        serde_json::from_str(&self.sandbox.read(&format!("../release-1/{file}"))).unwrap()
    }

    /// Each breakage as its culprit's tag and its status, in the order of the tags.
    fn breakages(&self) -> Vec<String> {
        let mut all = Vec::new();
        for breakage in list(&self.ask("history")["breakages"]) {
            let tag = self.sandbox.ok(&format!("git tag --points-at {}", breakage["verdict"]["commit"]));
            all.push(format!("{tag}: {}", text(&breakage["status"])));
        }
        all.sort();
        all
    }

    /// The names in the list of flakes. Its page cannot be asked, since it shows only those of the last month.
    fn flakes(&self, database: &Database) -> Vec<String> {
        let sightings = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = match database.url.as_str() {
                "" => Store::open(&self.sandbox.path("../farm/history.sqlite")).await,
                url => Store::connect(url).await,
            };
            store.unwrap().tests().flaky_sightings().await.unwrap()
        });
        sightings.into_iter().map(|sighting| sighting.name).collect()
    }

    fn assert_commands_answer_as_before(&self) {
        for (command, old) in self.answers("commands.json") {
            assert_extends(&self.ask(&command), &old, &command);
        }
    }
}

/// A server on what release 1 stored. Its workers are paused, as release 1 left them.
struct Upgraded<'a> {
    farm: Farm<'a>,
    stored: &'a Stored,
    database: &'a Database<'a>,
}

impl<'a> Upgraded<'a> {
    /// Starts the server, and checks that it has lost nothing.
    fn open(stored: &'a Stored, database: &'a Database<'a>) -> Self {
        stored.assert_commands_answer_as_before();
        assert_eq!(stored.flakes(database), ["Toy :: race"]);
        let farm = Farm::start(&stored.sandbox, &format!("{}{}", database.table, fixture("farm.toml")));
        for (path, old) in stored.answers("api.json") {
            match old.as_str() {
                Some(log) => assert!(farm.get_text(&path).as_deref() == Some(log), "{path} has changed"),
                None => assert_extends(&farm.get(&path), &old, &path),
            }
        }
        let upgraded = Self { farm, stored, database };
        for tag in ["flakes", "disputed", "after-crash", "under-investigation"] {
            let build = format!("/builders/linux/builds/{}", upgraded.build_of(tag));
            for page in [format!("{build}/investigation"), build] {
                assert!(upgraded.farm.get_text(&page).is_some(), "{page} does not open");
            }
        }
        upgraded
    }

    /// The number of the latest build of `linux` that judges the commit, and so is no experiment.
    fn build_of(&self, tag: &str) -> u32 {
        let commit = self.stored.commit(tag);
        let builds = self.stored.ask("builds linux --limit 1000");
        let is_its = |build: &&Value| build["commit"] == commit && build["reason"] == "head";
        let build = list(&builds["builds"]).iter().find(is_its);
        build.unwrap_or_else(|| panic!("{tag} was not built"))["number"].as_u64().unwrap() as u32
    }

    fn failures_of(&self, tag: &str) -> Vec<Value> {
        self.farm.failures("linux", self.build_of(tag))
    }

    fn wait_for_the_outbox(&self) {
        wait_until(|| self.farm.get_text("/metrics").unwrap().contains("\nwhobroke_outbox_pending 0\n"));
    }

    /// Gives the server a forge and a mail server that answer, and lets it do all that was left undone.
    fn go_on(&self) {
        let sandbox = &self.stored.sandbox;
        let github = GitHub::start();
        github.merged(&self.stored.commit("breaks-div"));
        let mailpit = Mailpit::new();
        let _mail_server = mailpit.start(sandbox);
        sandbox.write("../forge-token", TOKEN);
        // GitHub takes one write a second, so new builds get no statuses. Those in the outbox still go out.
        self.farm.configure(&format!(
            "{}[forge]\napi = '{}'\nrepo = 'o/r'\ntoken_file = 'forge-token'\nstatuses = false\n{}\n{}",
            self.database.table,
            github.url,
            mailpit.table(),
            fixture("farm.toml")
        ));
        self.farm.post("reload", "");
        self.the_outbox_is_delivered(&github, &mailpit);

        for worker in ["worker-1", "worker-2"] {
            self.farm.post(&format!("workers/{worker}/resume"), "");
        }
        self.farm.settle();
        self.the_investigation_ends_and_the_queue_is_built();
        self.the_disputed_blame_does_not_come_back();
        self.a_fix_ends_the_breakages();
        self.new_passes_count_with_the_old_flake();
        self.nothing_was_sent_twice(&github, &mailpit);
    }

    fn the_outbox_is_delivered(&self, github: &GitHub, mailpit: &Mailpit) {
        self.wait_for_the_outbox();
        let [comment] = &github.ours()[..] else { panic!("{:?}", github.ours()) };
        assert!(comment.contains("Toy :: div"), "{comment}");
        assert_eq!(self.statuses(github), ["after-crash: failure", "under-investigation: pending"]);
        assert_eq!(
            self.mails(mailpit),
            [
                "breaks-div",
                "breaks-xor",
                "breaks-xor.0.resolved",
                "crashes-shifts",
                "disputed",
                "disputed.0.resolved"
            ]
        );
    }

    fn the_investigation_ends_and_the_queue_is_built(&self) {
        assert_eq!(
            verdicts(&self.failures_of("under-investigation")),
            [
                ("Toy :: div", "already_broken", ""),
                ("Toy :: mul", "introduced", &self.stored.commit("breaks-mul")[..]),
                ("Toy :: rotate", "already_broken", ""),
            ]
        );
        assert_eq!(
            verdicts(&self.failures_of("queued-2")),
            [
                ("Toy :: div", "already_broken", ""),
                ("Toy :: mul", "already_broken", ""),
                ("Toy :: rotate", "already_broken", ""),
            ]
        );
        let forced = self.farm.build("docs", 2);
        let request = json!({"by": "boss", "reason": "New theme", "clean": "everything"});
        assert_extends(&forced, &json!({"result": "success", "request": request}), "the forced build");
        assert_eq!(
            self.stored.breakages(),
            [
                "breaks-div: open",
                "breaks-mul: open",
                "breaks-xor: reverted",
                "crashes-shifts: open",
                "disputed: cleared"
            ]
        );
    }

    /// A second build of the commit leads to the same culprit, and only the stored dispute holds it back.
    fn the_disputed_blame_does_not_come_back(&self) {
        let first = self.build_of("disputed");
        self.farm.post(&format!("builders/linux/builds/{first}/rebuild"), "");
        self.farm.settle();
        assert_ne!(self.build_of("disputed"), first);
        let failures = self.failures_of("disputed");
        assert_eq!(verdicts(&failures), [("Toy :: sub", "undecided", "")]);
        let evidence = text(&failures[0]["verdict"]["evidence"]);
        assert!(evidence.contains("The test was wrong all along"), "{evidence}");
    }

    fn a_fix_ends_the_breakages(&self) {
        let fix = self.stored.sandbox.commit("Mend the tests", FIX);
        self.farm.sees(&fix);
        self.farm.settle();
        assert_eq!(self.farm.result("linux", self.build_of("main")), "success");
        assert_eq!(
            self.stored.breakages(),
            [
                "breaks-div: fixed",
                "breaks-mul: fixed",
                "breaks-xor: reverted",
                "crashes-shifts: fixed",
                "disputed: cleared"
            ]
        );
    }

    /// A flake's rate counts the builds of one recipe, so it has more runs only if the recipe is the same.
    fn new_passes_count_with_the_old_flake(&self) {
        let old = &self.stored.answers("commands.json")["flaky"]["flaky"][0];
        let new = &self.stored.ask("flaky")["flaky"][0];
        assert_eq!(new["test"], "Toy :: race");
        assert_eq!(new["failed"], old["failed"]);
        assert!(new["runs"].as_u64() > old["runs"].as_u64(), "{old} has become {new}");
    }

    fn nothing_was_sent_twice(&self, github: &GitHub, mailpit: &Mailpit) {
        self.wait_for_the_outbox();
        let [comment] = &github.ours()[..] else { panic!("{:?}", github.ours()) };
        assert!(comment.contains(&self.stored.commit("main")[..10]), "the fix is not in {comment}");
        assert_eq!(self.statuses(github).len(), 2);
        assert_eq!(
            self.mails(mailpit),
            [
                "breaks-div",
                "breaks-div.0.resolved",
                "breaks-mul",
                "breaks-mul.0.resolved",
                "breaks-xor",
                "breaks-xor.0.resolved",
                "crashes-shifts",
                "crashes-shifts.0.resolved",
                "disputed",
                "disputed.0.resolved"
            ]
        );
    }

    /// The text with each tagged commit's hash replaced by its tag.
    fn with_tags(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for line in self.stored.sandbox.ok("git show-ref --tags").lines() {
            let (commit, tag) = line.split_once(" refs/tags/").unwrap();
            text = text.replace(commit, tag);
        }
        text
    }

    /// The statuses that were posted, each as its commit's tag and its state.
    fn statuses(&self, github: &GitHub) -> Vec<String> {
        let mut all = Vec::new();
        for (path, body) in &github.state().posts {
            let commit = path.trim_start_matches("/repos/o/r/statuses/");
            all.push(format!("{}: {}", self.with_tags(commit), text(&body["state"])));
        }
        all
    }

    /// The mails that have arrived, sorted, each as the part of its Message-ID that tells it from others.
    fn mails(&self, mailpit: &Mailpit) -> Vec<String> {
        let mut all = Vec::new();
        for id in mailpit.message_ids(&self.stored.sandbox) {
            all.push(self.with_tags(id.trim_start_matches("whobroke.").trim_end_matches("@example.test")));
        }
        all.sort();
        all
    }
}

#[test]
fn a_farm_on_sqlite_opens_whole_and_goes_on() {
    let stored = Stored::unpack("sqlite.tar.xz", "farm.bundle");
    stored.sandbox.ok("mv ../release-1/state ../farm");
    Upgraded::open(&stored, &Database::default()).go_on();
}

#[test]
fn a_farm_on_postgresql_opens_whole_and_goes_on() {
    let stored = Stored::unpack("postgres.tar.xz", "farm.bundle");
    let database = stored.use_postgres();
    stored.sandbox.ok(&format!("psql -Xq -v ON_ERROR_STOP=1 -f ../release-1/dump.sql {}", database.url));
    Upgraded::open(&stored, &database).go_on();
}

#[test]
fn a_backup_of_sqlite_goes_on_in_postgresql() {
    let stored = Stored::unpack("sqlite.tar.xz", "farm.bundle");
    let database = stored.use_postgres();
    stored.restore();
    Upgraded::open(&stored, &database).go_on();
}

#[test]
fn a_backup_of_postgresql_goes_on_in_sqlite() {
    let stored = Stored::unpack("postgres.tar.xz", "farm.bundle");
    stored.restore();
    Upgraded::open(&stored, &Database::default()).go_on();
}

#[test]
fn a_backup_of_sqlite_opens_whole_in_sqlite() {
    let stored = Stored::unpack("sqlite.tar.xz", "farm.bundle");
    stored.restore();
    Upgraded::open(&stored, &Database::default());
}

#[test]
fn a_backup_of_postgresql_opens_whole_in_postgresql() {
    let stored = Stored::unpack("postgres.tar.xz", "farm.bundle");
    let database = stored.use_postgres();
    stored.restore();
    Upgraded::open(&stored, &database);
}

#[test]
fn the_history_of_run_opens_whole_and_follows_its_breakages_to_their_fix() {
    let stored = Stored::unpack("run.tar.xz", "run.bundle");
    let sandbox = &stored.sandbox;
    sandbox.ok("mv ../release-1/state ../farm");
    stored.assert_commands_answer_as_before();
    assert!(sandbox.ok(&format!("whobroke log linux 2 {STATE}")).contains("\nFAIL: Toy :: div (2 of 8)\n"));

    // Without --since, only a stored build of the same recipe can say that these are old.
    let arguments = format!("--builder linux {STATE}");
    sandbox.filler(1);
    assert_eq!(
        verdicts(&sandbox.run(&arguments)),
        [("Toy :: div", "already_broken", ""), ("Toy :: rotate", "already_broken", "")]
    );
    assert_eq!(stored.breakages(), ["breaks-div: open", "crashes-shifts: open"]);

    sandbox.commit("Mend the tests", FIX);
    assert!(sandbox.run(&arguments).is_empty());
    assert_eq!(stored.breakages(), ["breaks-div: fixed", "crashes-shifts: fixed"]);
}

/// Each failure as its builder, its signature and the kind of its verdict.
fn signed(failures: &[Value]) -> Vec<String> {
    let sign =
        |it: &Value| format!("{} {} {}", it["builder"], it["finding"]["signature"], it["verdict"]["kind"]);
    failures.iter().map(sign).collect()
}

fn reworded() -> Stored {
    let stored = Stored::unpack("reworded.tar.xz", "reworded.bundle");
    stored.sandbox.ok("mv ../release-1/state ../farm");
    stored
        .sandbox
        .write("../farm.toml", format!("[project]\nrepo = 'project'\n{}", fixture("reworded.toml")));
    stored
}

#[test]
fn a_breakage_whose_log_is_now_read_differently_stays_open_and_is_not_blamed_anew() {
    let stored = reworded();
    let sandbox = &stored.sandbox;
    let before = stored.ask("history")["breakages"].clone();
    let are_all = |status: &str| stored.breakages().iter().all(|breakage| breakage.ends_with(status));
    assert!(list(&before).len() >= 4 && are_all("open"));

    for _ in 0..2 {
        sandbox.filler(1);
        let failures = sandbox.run(STATE);
        assert!(
            signed(&failures).iter().all(|it| it.ends_with("\"already_broken\"")),
            "{:?}",
            signed(&failures)
        );
        assert_eq!(failures[0]["finding"]["headline"], "Terminator found in the middle of a basic block!");
        let after = stored.ask("history")["breakages"].clone();
        assert_eq!(signed(list(&after)), signed(list(&before)));
        for (new, old) in list(&after).iter().zip(list(&before)) {
            assert_eq!(new["finding"]["headline"], old["finding"]["headline"]);
        }
        assert!(are_all("open"));
    }

    // Release 1 would have taken this one for the old failure.
    let other = sandbox.read("verifier").replace("Terminator found in", "A landing pad is in");
    let culprit = sandbox.commit(
        "Break another function",
        &[("verifier", &(sandbox.read("verifier") + "+ opt b.ll\n" + &other))],
    );
    let failures = sandbox.run(&format!("--builder verifier {STATE}"));
    assert_eq!(verdicts(&failures), [("crash", "already_broken", ""), ("crash", "introduced", &culprit[..])]);

    sandbox.ok("git rm -q verifier package prefixed silent");
    sandbox.commit("Mend everything", &[]);
    assert!(sandbox.run(STATE).is_empty());
    assert!(are_all("fixed"), "{:?}", stored.breakages());
}

#[test]
fn a_flake_whose_log_is_now_read_differently_keeps_its_history() {
    let stored = reworded();
    let old = stored.ask("flaky")["flaky"][0].clone();
    stored.sandbox.write("../flake", fixture("reworded/flake.log")).filler(1);
    stored.sandbox.run(&format!("--builder flaky {STATE}"));
    let new = stored.ask("flaky");
    let [new] = list(&new["flaky"]) else { panic!("{new}") };
    assert_eq!(new["signature"], old["signature"]);
    assert_eq!(new["failed"], old["failed"].as_u64().unwrap() + 1);
}

#[test]
fn a_breakage_whose_log_has_expired_is_known_by_its_excerpt() {
    let stored = reworded();
    let script = "import sqlite3; db = sqlite3.connect('history.sqlite'); db.execute('DELETE FROM log_chunk'); db.commit()";
    stored.sandbox.ok(&format!("cd ../farm && python3 -c \"{script}\""));
    stored.sandbox.filler(1);
    let failures = stored.sandbox.run(&format!("--builder verifier {STATE}"));
    assert_eq!(verdicts(&failures), [("crash", "already_broken", "")]);
    assert!(stored.breakages().iter().all(|breakage| breakage.ends_with("open")));
}

#[test]
fn each_log_has_the_signatures_that_release_1_gave_it() {
    let sandbox = Sandbox::new();
    let old: BTreeMap<String, Vec<String>> = serde_json::from_str(&fixture("signatures.json")).unwrap();
    for (log, old) in old {
        let explanation =
            sandbox.sh(&format!("whobroke explain --format json '{FIXTURES}/logs/{log}'")).json();
        let mut new = Vec::new();
        for finding in list(&explanation["findings"]) {
            new.push(text(&finding["signature"]));
            for related in finding["related"].as_array().into_iter().flatten() {
                new.push(text(&related["signature"]));
            }
        }
        assert_eq!(new, old, "{log}");
    }
}

#[test]
fn each_builder_has_the_recipe_that_release_1_gave_it() {
    let sandbox = Sandbox::repository(&[("whobroke.toml", &fixture("recipes.toml")), ("tests/a", "")]);
    let old: Value = serde_json::from_str(&fixture("recipes.json")).unwrap();
    let failures = sandbox.run("--state ../state");
    sandbox.ok("cd tests && whobroke run --state ../../state -- echo 'a b'");

    // No command shows a recipe.
    let query = "SELECT json_group_object(builder, recipe) FROM build";
    let script =
        format!("import sqlite3; print(*sqlite3.connect('history.sqlite').execute('{query}').fetchone())");
    assert_eq!(sandbox.sh(&format!("cd ../state && python3 -c \"{script}\"")).json(), old["recipes"]);

    let mut signatures = json!({});
    for failure in &failures {
        signatures[text(&failure["builder"])] = failure["finding"]["signature"].clone();
    }
    assert_eq!(signatures, old["signatures"]);
}
