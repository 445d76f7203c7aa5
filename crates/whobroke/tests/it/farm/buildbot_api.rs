//! `/api/v2` beside a real Buildbot's, with the same builders, workers and history.

use serde_json::{Value, json};

use super::{Farm, worker};
use crate::support::{Sandbox, wait_until};

const MASTER: &str = r#"
import os
from buildbot.plugins import changes, schedulers, steps, util, worker
commands = [("one", "echo hello; echo there"), ("two", "test ! -e $SCRATCH/fail")]
factory = util.BuildFactory([steps.ShellCommand(name=name, command=command, logEnviron=False) for name, command in commands])
BuildmasterConfig = dict(
    buildbotNetUsageData=None,
    buildbotURL="http://127.0.0.1:HTTP/",
    www=dict(port="tcp:HTTP:interface=127.0.0.1"),
    protocols={"pb": {"port": "tcp:STOCK:interface=127.0.0.1"}},
    workers=[worker.Worker("w", "password")],
    change_source=[changes.GitPoller(os.environ["SCRATCH"] + "/project", branches=["main"], pollInterval=1, pollAtLaunch=True)],
    schedulers=[schedulers.SingleBranchScheduler(name="commit", branch="main", builderNames=["linux"])],
    builders=[util.BuilderConfig(name="linux", workernames=["w"], factory=factory, tags=["x", "y"])],
)
"#;

const OURS: &str = r#"
[[builder]]
name = "linux"
workers = ["w"]
tags = ["x", "y"]
[[builder.step]]
name = "one"
run = "echo hello; echo there"
[[builder.step]]
name = "two"
run = "test ! -e $SCRATCH/fail"
"#;

/// These replies must be equal.
const SAME: &[&str] = &[
    "builders",
    "builders/linux",
    "builders/1",
    "builders?tags__contains=y",
    "builders?tags__contains=z",
    "builders?name__contains=inu",
    "builders?name__ne=linux",
    "builders/1?field=name",
    "workers/w?field=name&field=paused&field=connected_to&field=configured_on&field=graceful",
    "workers/1?field=workerinfo",
    "workers?field=workerid&workerid__lt=2",
    "builds?field=number&field=results",
    "builds?field=number&order=-number&limit=2",
    "builds?field=number&order=number&offset=1&limit=1",
    "builds?field=number&field=results&order=-results&order=-number",
    "builds?field=results&results=2",
    "builds?field=results&results__ne=2",
    "builds?field=number&number__eq=1&number__eq=3",
    "builds?field=number&number__in=2&number__in=3",
    "builds?field=number&number__notin=2",
    "builds?field=number&number__gt=1&number__le=2",
    "builds?field=number&number__ge=2&number__lt=3",
    "builds?field=complete&complete=true",
    "builds?field=complete&complete=no",
    "builders/linux/builds?field=buildid&field=builderid&field=workerid&field=buildrequestid",
    "builders/1/builds/2?field=number",
    "workers/1/builds?field=number",
    "builders/none/builds",
    "builds/2?field=properties&property=revision&property=branch&property=buildername&property=workername&property=buildnumber&property=scheduler",
    "builds/2/steps?field=number&field=results&field=complete&field=hidden",
    "builds/2/steps?field=name&field=results&results=2",
    "builds/2/steps?field=number&order=-number&limit=1",
    "builders/linux/builds/2/steps/two?field=number",
    "builds/2/steps/1?field=name",
    "builds/1/steps/one/logs?field=name&field=slug&field=type&field=complete",
    "builders/1/builds/1/steps/1/logs/stdio?field=slug",
    "changes?field=revision&field=author&field=files&field=branch&field=comments&field=changeid&field=parent_changeids&field=when_timestamp",
    "changes?field=changeid&order=-changeid&limit=1",
    "changes/2?field=revision",
    "builds/2/changes?field=revision",
    "changes?field=branch&branch=main",
    "builds?foo=1",
    "builds?order=foo",
    "builds?field=foo",
    "builds?limit=x",
    "builds?number__gt=x",
    "nothing",
];

/// These must have the same status, and if they succeed the same fields and types.
const ALIKE: &[&str] = &[
    "builds",
    "builds/1",
    "workers",
    "changes",
    "changes/1",
    "builds/1/changes",
    "builds/1/steps",
    "builds/1/steps/one/logs",
    "builds/1/steps/one/logs/stdio/contents",
    "masters",
    "builders/none",
    "workers/none",
    "builds/99",
    "changes/99",
    "steps/999999",
    "logs/999999",
    "builds/1/steps/none",
    "builds/x",
];

fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, shape(value))).collect(),
        Value::Array(items) => items.first().map(shape).into_iter().collect(),
        Value::String(_) => "".into(),
        Value::Number(_) => 0.into(),
        other => other.clone(),
    }
}

#[test]
fn the_replies_are_those_of_buildbot_4_3_0() {
    let sandbox = Sandbox::new();
    sandbox.ok("git init -q -b main");
    sandbox.commit("base", &[]);
    let real = Farm::elsewhere(&sandbox);
    sandbox.write(
        "../master/master.cfg",
        MASTER
            .replace("HTTP", real.url.rsplit(':').next().unwrap())
            .replace("STOCK", &real.stock_port.to_string()),
    );
    let mut master = sandbox.spawn(
        "master",
        "buildbot-4.3.0 create-master -q master && exec buildbot-4.3.0 start --nodaemon master",
    );
    wait_until(|| {
        assert!(master.is_running(), "Buildbot ended; scripts/test installs it");
        sandbox.sh("git -C ../master/gitpoller-work for-each-ref | grep .").code == 0
            && real.call("/api/v2/builders", "").0 == 200
    });
    let _its_worker = real.start_worker("4.3.0", "w", "its-worker", "password");
    wait_until(|| real.is_connected("w"));

    // Buildbot does not build the head that it finds, so ours starts a commit later.
    sandbox.commit("first", &[("a/b.c", "1")]);
    let farm = Farm::start(&sandbox, &(worker("w", "") + OURS));
    let _worker = farm.worker("4.3.0", "w");
    for number in 1..=3 {
        if number > 1 {
            sandbox.ok(if number == 2 { "touch ../fail" } else { "rm ../fail" });
            sandbox.commit("next", &[("a/b.c", &number.to_string())]);
        }
        wait_until(|| {
            [&real, &farm]
                .iter()
                .all(|it| it.get(&format!("/api/v2/builds/{number}"))["builds"][0]["complete"] == true)
        });
        if number == 1 {
            // Buildbot makes no experiments.
            farm.configure(&format!("[blame]\nbudget = 0\n{}{OURS}", worker("w", "")));
            farm.post("reload", "");
        }
    }

    let ask = |path: &str| {
        [&real, &farm]
            .map(|it| it.call(&format!("/api/v2/{path}"), ""))
            .map(|(status, body)| (status, serde_json::from_str::<Value>(&body).unwrap()))
    };
    let mut differences = Vec::new();
    for path in SAME.iter().chain(ALIKE) {
        let [theirs, ours] = ask(path).map(|(status, mut reply)| {
            // Where its database does the paging, Buildbot counts the page; its manual says the whole.
            if path.contains("limit=") && status == 200 {
                reply["meta"].take();
            }
            (status, if SAME.contains(path) { reply } else { shape(&reply) })
        });
        differences.extend(
            (theirs != ours)
                .then(|| format!("{path}\n  theirs: {}\n  ours:   {}", json!(theirs), json!(ours))),
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    assert_eq!(farm.get("/api/v2/builds?limit=1")["meta"]["total"], 3);

    // Buildbot's logs have its own remarks too.
    for it in [&real, &farm] {
        let step = it.get("/api/v2/builds/1/steps/one")["steps"][0]["stepid"].clone();
        let log = it.get(&format!("/api/v2/steps/{step}/logs"))["logs"][0].clone();
        let contents = |query: &str| {
            it.get(&format!("/api/v2/logs/{}/contents{query}", log["logid"]))["logchunks"][0].clone()
        };
        let lines: Vec<String> =
            contents("")["content"].as_str().unwrap().lines().map(str::to_owned).collect();
        let place = lines.iter().position(|line| line == "othere").unwrap();
        assert_eq!(log["num_lines"], lines.len());
        assert_eq!(
            contents(&format!("?offset={place}&limit=1")),
            json!({"logid": log["logid"], "firstline": place, "content": "othere\n"})
        );
        assert!(it.call(&format!("/api/v2/logs/{}/raw", log["logid"]), "").1.contains("hello\nthere\n"));
    }
}
