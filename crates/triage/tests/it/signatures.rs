use crate::{lit, only};

fn dump(address: &str, function: &str) -> String {
    format!(
        "Stack dump:\n0.\tProgram arguments: llc a.ll\n #0 {address} llvm::sys::PrintStackTrace(int) (/b/llc+0x1)\n \
         #1 {address} SignalHandler(int) Signals.cpp:0:0\n #2 {address} {function}(int) (/b/llc+{address})"
    )
}

fn check(line: u32, pattern: &str) -> String {
    format!("/w{line}/a.ll:{line}:10: error: CHECK: expected string not found in input\n; CHECK: {pattern}")
}

#[test]
fn one_failure_keeps_its_signature_across_workers_and_edits() {
    for (one, other) in [
        (
            "/home/w1/src/a.c:10:3: error: no member ‘x’".to_owned(),
            "../src/a.c:42:9: error: no member 'x'".to_owned(),
        ),
        (
            "/tmp/ccAb12Cd.o: undefined reference to `_Z1fi'".into(),
            "ld.lld: error: undefined symbol: f(int)".into(),
        ),
        (
            "t: /a/x.c:3: int f(): Assertion `n > 0' failed.".into(),
            r"Assertion failed: n > 0, file C:\b\x.c, line 88".into(),
        ),
        (lit("a.ll", &dump("0x1234", "select")), lit("b.ll", &dump("0x9999", "select"))),
        (lit("a.ll", &check(4, "ret")), lit("a.ll", &check(90, "ret"))),
        (
            "LLVM ERROR: Cannot select: t12: i32 = add 0x55aa".into(),
            "LLVM ERROR: Cannot select: t7: i32 = add 0x7f00".into(),
        ),
        ("sync: error: job 4411 died after 3.5s".into(), "sync: error: job 17 died after 12.25s".into()),
    ] {
        assert_eq!(only(&one).signature, only(&other).signature, "{one}");
    }
}

#[test]
fn different_failures_have_different_signatures() {
    let cast = "opt: /s/Support/Casting.h:578: f(): Assertion `isa<To>(Val)' failed.";
    for (one, other) in [
        ("a.c:1:1: error: no member 'v1'".to_owned(), "a.c:1:1: error: no member 'v2'".to_owned()),
        ("a.c:1:1: error: expected ';'".into(), "b.c:1:1: error: expected ';'".into()),
        ("t: x.c:3: f: Assertion `n == 1' failed.".into(), "t: x.c:3: f: Assertion `n == 2' failed.".into()),
        (lit("a.ll", &dump("0x1", "select")), lit("a.ll", &dump("0x1", "spill"))),
        (lit("a.ll", &check(4, "ret")), lit("b.ll", &check(4, "ret"))),
        (lit("a.ll", &check(4, "ret 1")), lit("a.ll", &check(4, "ret 2"))),
        (lit("a.ll", "Segmentation fault"), lit("b.ll", "Segmentation fault")),
        (format!("{cast}\n{}", dump("0x1", "select")), format!("{cast}\n{}", dump("0x1", "spill"))),
        ("FAIL: test 1".into(), "FAIL: test 2".into()),
    ] {
        assert_ne!(only(&one).signature, only(&other).signature, "{one}");
    }
}
