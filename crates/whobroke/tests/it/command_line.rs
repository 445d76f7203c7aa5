use crate::support::{Sandbox, text};

#[test]
fn the_demo_blames_the_commit_that_git_says_added_the_shift() {
    let sandbox = Sandbox::new();
    let report = sandbox.sh("whobroke demo --dir d --format json").json();
    assert_eq!(
        text(&report["failures"][0]["verdict"]["commit"]),
        sandbox.ok("git -C d/fold log --format=%H -S'>> 1'")
    );
    assert_eq!(sandbox.ok("git -C d/fold rev-list --count HEAD"), "12");
    sandbox.sh("whobroke demo --dir d").refused(&["exists already"]);
}

#[test]
fn completions_and_man_pages_know_the_options() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox.ok("source <(whobroke completions bash) && whobroke completions bash").contains("--baseline")
    );
    assert!(sandbox.ok("whobroke man").contains(".TH whobroke"));
    assert!(sandbox.ok("whobroke man --out m && cat m/whobroke-run.1").contains("since"));
}

#[test]
fn a_mistake_in_the_config_is_shown_with_its_line_and_a_remedy() {
    let sandbox = Sandbox::repository(&[]);
    let start = "[[builder]]\nname = 'b'\n[[builder.step]]\nname = 's'\n";
    for (rest, words) in [
        ("rnu = 'true'", ["whobroke.toml:5", "did you mean `run`?"]),
        ("run = 'true'\ntimeout = 60", ["whobroke.toml:6", "\"90s\""]),
        ("run = true", ["whobroke.toml:5", "a string"]),
        ("run = make", ["whobroke.toml:5", "quote"]),
        ("", ["whobroke.toml:3", "add `run = "]),
        ("run = 'true'\nworkdir = '../x'", ["whobroke.toml:6", "inside the checkout"]),
        ("run = 'true'\n[[builder]]\nname = 'b'", ["whobroke.toml:7", "already a builder"]),
        ("run = 'true'\n[[builder]]\nname = '../c'", ["whobroke.toml:7", "letters"]),
        ("run = 'true'\n[[builder]]\nname = 'c'\nworkers = ['w']", ["whobroke.toml:8", "[[worker]]"]),
    ] {
        sandbox.write("whobroke.toml", format!("{start}{rest}\n")).sh("whobroke run").refused(&words);
    }
}

#[test]
fn a_config_with_server_keys_a_bom_and_crlf_runs() {
    let config = "\u{feff}[project]\nrepo = '.'\nbranches = ['main']\npoll = '30s'\n[server]\nhttp = '127.0.0.1:8010'\n\
        buildbot_workers = '127.0.0.1:9989'\n[[worker]]\nname = 'w'\npassword_env = 'P'\n[[builder]]\nname = 'b'\n\
        workers = ['w']\nprojects = ['libc']\n[[builder.step]]\nname = 's'\nrun = '''\ncd .\ntrue\n'''\nannotated = true\n";
    assert!(Sandbox::repository(&[("whobroke.toml", &config.replace('\n', "\r\n"))]).run("").is_empty());
}

#[test]
fn a_request_that_cannot_be_met_says_why() {
    let sandbox = Sandbox::new();
    sandbox.sh("whobroke run -- true").refused(&["not in a git repository"]);
    sandbox.sh("git init -q && whobroke run -- true").refused(&["no commits"]);
    sandbox.filler(2);
    sandbox.sh("whobroke run").refused(&["nothing to run"]);
    sandbox.sh("whobroke run --since nope -- true").refused(&["`nope` is not a commit"]);
    sandbox.sh("whobroke run --rev HEAD~ --since HEAD -- true").refused(&["newer"]);
    sandbox.sh("whobroke log default 9").refused(&["no build 9"]);
}

#[test]
fn the_markdown_report_opens_with_cause_and_verdict_and_keeps_text_as_text() {
    let sandbox = Sandbox::repository(&[("libc/out", "")]);
    let hostile = "a.c:1:1: error: ``` @someone </details> \x1b]0;title\x07\n    1 | ````\n";
    let culprit = sandbox.commit("ping @team <img src=x> `", &[("libc/out", hostile)]);
    let report = sandbox.sh("whobroke run --since base --format markdown -- '! grep . libc/out'").out;
    let lines: Vec<&str> = report.lines().collect();
    assert_eq!(lines[0], "### compile: ```` a.c:1: ``` @someone </details> ````");
    assert!(
        lines[2].starts_with(&format!("**Introduced** by {} `` ping @team <img src=x> ` ``", &culprit[..10])),
        "{report}"
    );
    for part in [
        "builder `default`",
        "on worker `",
        "while building `libc`",
        "step 1 `check`",
        "<details>",
        "`````text",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }
    assert!(!report.contains('\x1b'));
    let link = report.split("(<file://").nth(1).unwrap().split('>').next().unwrap();
    assert!(std::fs::read_to_string(link).unwrap().starts_with(hostile));
}
