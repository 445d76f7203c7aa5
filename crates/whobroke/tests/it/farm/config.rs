//! Templates, matrices and `whobroke config check`.

use super::builder;
use crate::support::Sandbox;

#[test]
fn the_example_expands_to_the_labs_builders() {
    let sandbox = Sandbox::new();
    let check = concat!(
        "whobroke config check --config ",
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/llvm-lab.toml"
    );
    assert_eq!(sandbox.ok(check), "The config is good. Builders: 6. Workers: 5.");
    let expanded = sandbox.ok(&format!("{check} --expand"));
    let asan = expanded
        .split("[[builder]]")
        .find(|table| table.contains("name = \"sanitizer-aarch64-linux-bootstrap-asan\""))
        .unwrap();
    for part in
        ["\"sanitizer-buildbot8\"", "stage1 build", "-DLLVM_USE_SANITIZER=Address", "stage3/asan check"]
    {
        assert!(asan.contains(part), "{part} in {asan}");
    }
    assert!(expanded.contains("openmp-offload-amdgpu-runtime-2") && !expanded.contains("{{"));
    sandbox.sh(&format!("{check} --secrets")).refused(&["webhook_secret_file", "cannot read the file"]);
}

#[test]
fn templates_merge_and_a_matrix_multiplies() {
    let config = r#"
        [template.base]
        env = { A = "a", B = "b" }
        vars = { flag = "-O{{level}}" }
        step = [{ name = "one", run = "false" }, { name = "two", run = "echo two" }]
        [template.more]
        extends = "base"
        env = { B = "over" }
        [[builder]]
        extends = ["more"]
        name = "{{cc.name}}-{{level}}"
        matrix = { level = [0, 2], cc = [{ name = "gcc" }, { name = "clang" }] }
        exclude = [{ level = 0, cc.name = "gcc" }]
        step = [{ name = "one", run = "echo $A $B {{flag}} {{.Id}} ${A:+{{level}}}" }, { name = "three", run = "echo three" }]
        [[builder]]
        name = "plain"
        step = [{ name = "s", run = "echo {{untouched}}" }]
    "#;
    let sandbox = Sandbox::repository(&[("whobroke.toml", config)]);
    assert!(sandbox.run("").is_empty());
    let names: Vec<_> = sandbox.builds().iter().rev().map(|build| build["builder"].clone()).collect();
    assert_eq!(names, ["gcc-2", "clang-0", "clang-2", "plain"]);
    assert_eq!(
        sandbox.ok("whobroke log clang-2 1; whobroke log plain 1"),
        "a over -O2 {{.Id}} 2\ntwo\nthree\n{{untouched}}"
    );
}

#[test]
fn each_mistake_is_shown_at_its_line() {
    let sandbox = Sandbox::repository(&[]);
    let plain = |keys: &str| builder("b", keys, "true");
    let huge = format!("matrix = {{ a = {0:?}, b = {0:?}, c = {0:?} }} # here", (0..99).collect::<Vec<_>>());
    for (config, words) in [
        (plain("extends = 'bsae' # here") + "[template.base]", "did you mean `base`"),
        ("[template.a]\nextends = 'a' # here\n".to_owned() + &plain("extends = 'a'"), "in a circle"),
        ("[template.a]\nsilnt = true # here\n".to_owned() + &plain("extends = 'a'"), "did you mean `silent`"),
        (plain("vars = { arch = 'x' }\ntags = ['{{acrh}}'] # here"), "did you mean `arch`"),
        (plain("vars = { a = '{{a}}' }\ntags = ['{{a}}'] # here"), "is itself used by one"),
        (plain("matrix = { a = [] } # here"), "has no values"),
        (plain(&huge), "more than 10000"),
        (plain("matrix = { a = [1] }\nexclude = [{ a = 2 }] # here"), "excludes nothing"),
        (plain("projects = ['llvm/']").replace("'b'", "'b' # here"), "without a slash"),
        (plain("") + "[server]\nlocal_builds = 0 # here", "a whole number above 0"),
        (plain("after = 'b' # here"), "in a circle"),
        (plain("after = 'c' # here"), "no builder `c`"),
        (plain("nightly = '24:00' # here"), "not a time of day"),
        (plain("branches = ['a**'] # here"), "in which `*` may stand"),
        (plain("pull_requests = true").replace("'b'", "'b' # here"), "add a [forge]"),
        (plain("") + &builder("B", "", "true").replace("'B'", "'B' # here"), "share a directory"),
        (plain("") + "[[worker]]\nname = 'w' # here", "needs one password"),
        (
            plain("") + "[[worker]]\nname = 'w' # here\nlocal = true\nforks = true",
            "cannot run on the server's machine",
        ),
        (plain("") + "[server]\nhttp = '8010' # here", "not an address"),
        (plain("") + "[server]\nkey = 'k' # here", "needs both"),
        (plain("") + "[store]\nlogs = 'bucket' # here", "not a bucket"),
        (plain("") + "[[token]]\nname = 't' # here\nrole = 'admin'\ntoken_file = 'short'", "shorter than 16"),
        (plain("secrets = ['NOT_SET_ANYWHERE'] # here"), "NOT_SET_ANYWHERE is not set"),
    ] {
        sandbox.write("whobroke.toml", &config).write("short", "abc");
        let line = config.lines().position(|line| line.ends_with("# here")).unwrap() + 1;
        sandbox.sh("whobroke config check --secrets").refused(&[&format!("whobroke.toml:{line}: "), words]);
    }
}
