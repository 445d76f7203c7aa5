//! How `whobroke run` runs steps, and what it leaves behind.

use crate::support::{Sandbox, text, verdicts, wait_until};

fn with_steps(steps: &[&str]) -> Sandbox {
    let tables: String = steps
        .iter()
        .enumerate()
        .map(|(n, step)| format!("[[builder.step]]\nname = 's{n}'\n{step}\n"))
        .collect();
    Sandbox::repository(&[(
        "whobroke.toml",
        &format!("[[builder]]\nname = 'b'\nenv = {{ A = 'a' }}\n{tables}"),
    )])
}

fn results(steps: &serde_json::Value) -> Vec<(&str, &str)> {
    steps.as_array().unwrap().iter().map(|step| (text(&step["name"]), text(&step["result"]))).collect()
}

/// Starts children that ignore SIGTERM, leave the process group, and lose their parent.
const ESCAPEES: &str = r#"run = '''
note='echo $$ >> $SCRATCH/pids; exec sleep 300'
sh -c "trap '' TERM; $note" & setsid env -i SCRATCH=$SCRATCH sh -c "$note" & (setsid env -i SCRATCH=$SCRATCH sh -c "$note" &)
while :; do [ -z "$CHATTY" ] || echo tick; sleep 0.1; done'''"#;

fn assert_all_dead(sandbox: &Sandbox) {
    assert_eq!(sandbox.read("../pids").lines().count(), 3);
    for pid in sandbox.read("../pids").lines() {
        let state = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        assert!(state.is_empty() || state.contains(") Z"), "{state}");
    }
}

#[test]
fn the_working_tree_is_left_alone_and_the_build_directory_is_reused() {
    let sandbox = Sandbox::repository(&[("sub/file", "committed")]);
    sandbox.write("sub/file", "edited");
    let before = sandbox.ok("find . -type f | sort | xargs md5sum");
    for _ in 0..2 {
        sandbox.ok("cd sub && GIT_INDEX_FILE=$PWD/../.git/index whobroke run -- 'cat file >> built; git rm -q file; cat built'");
    }
    assert_eq!(sandbox.ok("find . -type f | sort | xargs md5sum"), before);
    assert_eq!(sandbox.ok("whobroke log default 2"), "committedcommitted");
}

#[test]
fn steps_get_their_environment_and_directory_and_obey_the_halt_rules() {
    let sandbox = with_steps(&[
        "run = 'echo $B $BUILDBOT_BUILDERNAME $BUILDBOT_BUILDNUMBER $BUILDBOT_BRANCH $BUILDBOT_REVISION ${PWD##*/}'\nworkdir = 'x/y'\nenv = { B = '${A}b' }",
        "run = ['absent-program']\nhalt_on_failure = false",
        "run = 'exit 3'",
        "run = 'true'",
        "run = 'true'\nalways_run = true",
    ]);
    assert_eq!(
        sandbox.run("").iter().map(|failure| text(&failure["step"])).collect::<Vec<_>>(),
        ["s1", "s2"]
    );
    let expected =
        [("s0", "success"), ("s1", "failure"), ("s2", "failure"), ("s3", "skipped"), ("s4", "success")];
    assert_eq!(results(&sandbox.builds()[0]["steps"]), expected);
    assert_eq!(
        sandbox.ok("whobroke log b 1 --step s0"),
        format!("ab b 1 main {} y", sandbox.ok("git rev-parse HEAD"))
    );
}

#[test]
fn time_outs_kill_the_whole_tree() {
    for limit in ["silence_timeout = '2s'", "timeout = '2s'\nenv = { CHATTY = '1' }"] {
        let sandbox = with_steps(&[&format!("{ESCAPEES}\n{limit}")]);
        assert_eq!(verdicts(&sandbox.run("")), [("timeout", "undecided", "")]);
        assert_all_dead(&sandbox);
    }
}

#[test]
fn ctrl_c_stops_the_children_and_keeps_the_history() {
    let sandbox = with_steps(&["run = 'echo kept'", ESCAPEES]);
    let mut child = sandbox.command("exec whobroke run 2>/dev/null").spawn().unwrap();
    wait_until(|| sandbox.read("../pids").lines().count() == 3);
    sandbox.sh("whobroke run").refused(&["another whobroke"]);
    sandbox.ok(&format!("kill -INT {}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_all_dead(&sandbox);
    assert_eq!(results(&sandbox.builds()[0]["steps"]), [("s0", "success"), ("s1", "cancelled")]);
    assert_eq!(sandbox.ok("whobroke log b 1"), "kept");
}

#[test]
fn a_background_server_lives_until_the_build_ends() {
    let sandbox =
        with_steps(&["run = 'sleep 300 & echo $! > $SCRATCH/pid'", "run = 'kill -0 $(cat $SCRATCH/pid)'"]);
    assert!(sandbox.run("").is_empty());
    wait_until(|| sandbox.sh("grep -q ') [^Z]' /proc/$(cat ../pid)/stat").code != 0);
}

#[test]
fn an_annotated_failure_fails_the_step_and_names_the_sub_step() {
    let script = r#"annotated = true
run = '''
printf '@@@BUILD_'; sleep 0.1; echo 'STEP compile@@@'; echo 'a.c:1:1: error: no'; echo @@@STEP_FAILURE@@@ >&2
echo '@@@BUILD_STEP test@@@'; [ -z "$HALT" ] || { echo @@@HALT_ON_FAILURE@@@; echo @@@STEP_FAILURE@@@; sleep 300; }'''"#;
    let sandbox = with_steps(&[script]);
    let failures = sandbox.run("");
    assert_eq!((failures.len(), text(&failures[0]["finding"]["step"])), (1, "compile"));
    assert_eq!(
        results(&sandbox.builds()[0]["steps"][0]["steps"]),
        [("compile", "failure"), ("test", "success")]
    );
    assert_eq!(sandbox.sh("HALT=1 whobroke run").code, 1);
    assert_eq!(
        results(&sandbox.builds()[0]["steps"][0]["steps"]),
        [("compile", "failure"), ("test", "failure")]
    );
}

#[test]
fn a_log_is_stored_compressed_and_comes_back_whole() {
    let sandbox = Sandbox::repository(&[]);
    let print = "yes 'one more line' | head -c 5000000; printf '\\377\\033[1m'";
    sandbox.write("../print", print).ok("whobroke run --state ../s -- sh $SCRATCH/print");
    sandbox.ok("cmp <(sh ../print) <(whobroke log --state ../s default 1)");
    assert!(sandbox.path("../s/history.sqlite").metadata().unwrap().len() < 500_000);
}
