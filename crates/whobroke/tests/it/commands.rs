//! `FileCheck`, `not`, `count` and `split-file` as they are installed, beside LLVM 22's.

use whobroke_commands::{Context, Dialect};

use crate::support::Sandbox;

fn installed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("whobroke tools install '../our tools' && whobroke tools install '../our tools'");
    sandbox
}

#[test]
fn the_commands_do_what_llvms_do() {
    let sandbox = installed();
    sandbox
        .write("c", "CHECK: a\r\nCHECK-NEXT: b\r\n")
        .write("bad", "//--- a\n#--- b\n//--- \n//---  c\n//--- a\n");
    sandbox
        .write("parts", "skipped\n//--- a/b.c\none\n\n;--- /c\n#--- d\nlast")
        .write("dos", "x\r\n//--- a\r\none\r\n//--- b\r\n");
    for script in [
        "printf 'a\\nb\\n' | FileCheck c",
        "printf 'a\\n\\nb\\n' | FileCheck c",
        "echo a | FILECHECK_OPTS='-dump-input=never -v' FileCheck - --input-file c",
        "FileCheck c </dev/null",
        "echo 'CHECK-NOT: a' >n; FileCheck n --allow-empty 0>/dev/null",
        "count 0 0>/dev/null",
        "FileCheck c @/ <c",
        "split-file @/",
        "for signal in 16 26 27 29 30 31 34 64; do not sh -c \"kill -$signal \\$\\$\"; done",
        "echo '//--- b/' | split-file - out; ls -F out",
        "not",
        "not true",
        "not false",
        "not not false",
        "not missing",
        "not ./c",
        "not --crash ./c",
        "not --crash false",
        "not sh -c 'exit 127'",
        "not sh -c 'kill -SEGV $$'",
        "not --crash sh -c 'env | grep ^LLVM_ | sort; ulimit -c; kill -ABRT $$'",
        "count 2 <c",
        "count 3 <c",
        "count 0 </dev/null",
        "count 0x2 <c",
        "count x <c",
        "count -1 <c",
        "count",
        "split-file",
        "split-file c",
        "split-file c out",
        "split-file missing out",
        "split-file bad out",
        "split-file parts out more",
        "split-file parts /dev/null",
        "touch out; split-file parts out",
        "split-file --leading-lines - out <parts",
        "split-file --leading-lines dos out",
    ] {
        let [theirs, ours] = ["/usr/lib/llvm-22/bin", "$SCRATCH/our tools"].map(|folder| {
            let ran = sandbox.sh(&format!("ulimit -Sc 0; PATH=\"{folder}:$PATH\"; rm -rf out; {script}; echo $?; grep -r '' out -c | sort; find out -type f | sort | xargs -r cat"));
            (ran.out, ran.err)
        });
        assert_eq!(ours, theirs, "{script}");
    }
}

#[test]
fn installing_spares_other_programs_and_needs_only_whobroke() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/count", "exec whobroke, but in their own way").write("c", "CHECK: a\n");
    sandbox.sh("whobroke tools install bin").refused(&["bin/count", "--force"]);
    assert_eq!(sandbox.ok("ls bin"), "count");
    sandbox.ok("cp \"$(command -v whobroke)\" alone && ./alone tools install --force bin && echo a | bin/FileCheck c && echo b | bin/not bin/FileCheck c");
}

#[test]
fn a_terminal_gets_a_diff_and_a_pipe_gets_llvms_text() {
    let sandbox = Sandbox::new();
    sandbox.write("c", "CHECK: a\nCHECK-NEXT: add\n").write("i", "a\nsub\n");
    let on_terminal =
        |more: &str| sandbox.sh(&format!("TERM=dumb script -qec 'whobroke filecheck c <i {more}' /dev/null"));
    let ran = on_terminal("");
    assert!(
        ran.code == 1 && ran.out.contains("-        | add\r\n+      2 | sub") && !ran.out.contains("<<<<<<"),
        "{}",
        ran.out
    );
    assert!(
        on_terminal("-dump-input=fail").out.contains("scanning from here")
            && on_terminal("2>&1 | cat").out.contains("<<<<<<")
    );
    sandbox.sh("FILECHECK_OPTS=--lint whobroke filecheck c <i").refused(&["no input would be checked"]);
    sandbox.write("options", "--lint\n");
    sandbox.sh("FILECHECK_OPTS=@options whobroke filecheck c <i").refused(&["no input would be checked"]);
    sandbox.write("t/deep/a.ll", "; RUN: opt | FileCheck %s\n; CHEKC: a\n");
    assert!(sandbox.sh("whobroke filecheck --lint t").out.starts_with("t/deep/a.ll:2:3: warning"));
}

#[test]
fn a_failure_as_data_gives_the_finding_that_its_text_gives() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("a.ll").to_str().unwrap().to_owned();
    for checks in [
        "; CHECK: a\n; CHECK-NEXT: v1",
        "; CHECK: a\n; CHECK-NEXT: c",
        "// CHECK-NOT:  b\n",
        "; CHECK-COUNT-2: b\n",
        "; CHECK: [[X]]\n",
    ] {
        sandbox.write("a.ll", checks);
        let stdin = &mut &b"a\nb\nc\n"[..];
        let mut context = Context {
            directory: "".as_ref(),
            stdin,
            variable: &|_| None,
            is_terminal: false,
            dialect: Dialect::Llvm22,
        };
        let outcome = context.run("FileCheck", &["FileCheck".into(), file.clone().into()]);
        let head =
            "FAIL: S :: a.ll (1 of 1)\n******************** TEST 'S :: a.ll' FAILED ********************\n";
        sandbox.write("log", [head.as_bytes(), &outcome.stderr, b"********************\n"].concat());
        let parsed = &sandbox.sh("whobroke explain --format json log").json()["findings"][0];
        let made =
            serde_json::json!(whobroke_triage::from_mismatch(&outcome.mismatches[0], Some("S :: a.ll")));
        for field in ["kind", "signature", "headline", "test", "location"] {
            assert_eq!(made[field], parsed[field], "{checks}");
        }
    }
}
