//! Logs as people save them.

use crate::support::{Sandbox, text};

const LOG: &str =
    "compiling\n/very/long/path/to/the/workers/build/directory/llvm/lib/a.c:3:1: error: no ‘x’\n";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("log", LOG);
    sandbox
}

#[test]
fn every_container_and_encoding_gives_the_same_findings() {
    let sandbox = sandbox();
    let expected = sandbox.sh("whobroke explain --format json log").json();
    assert_eq!(expected["findings"][0]["excerpt"][0]["line"], 2);
    for filter in [
        "cat",
        "gzip",
        "zstd",
        "xz",
        "gzip | xz",
        "(head -c 20 log | gzip; tail -c +21 log | gzip)",
        "sed 's/$/\\r/'",
        "(printf '\\xef\\xbb\\xbf'; cat)",
        "sed 's/$/\\r/' | iconv -f utf8 -t utf16",
        "iconv -f utf8 -t utf16 | gzip",
        "sed 's/compiling/\\xff\\xc3/'",
    ] {
        for reader in ["> saved; whobroke explain --format json saved", "| whobroke explain --format json -"]
        {
            let ran = sandbox.sh(&format!("cat log | {filter} {reader}"));
            assert_eq!((ran.code, &ran.json()["findings"]), (1, &expected["findings"]), "{filter}");
        }
    }
}

#[test]
fn an_actions_zip_is_read_once_for_each_job() {
    let sandbox = sandbox();
    sandbox.write("z/0_lint.txt", "fine\n").write("z/1_build.txt", LOG).write("z/build/2_Run make.txt", LOG);
    let report =
        sandbox.sh("(cd z && zip -qr ../logs.zip .) && whobroke explain --format json - < logs.zip").json();
    let found = &report["findings"][0];
    assert_eq!(
        (text(&found["source"]), &found["count"], &found["excerpt"][0]["line"]),
        ("1_build.txt", &1.into(), &2.into())
    );
}

#[test]
fn what_cannot_be_read_is_named_and_exits_2() {
    let sandbox = sandbox();
    sandbox.sh("whobroke explain absent.log").refused(&["absent.log"]);
    sandbox.sh("whobroke explain --baseline absent.log log").refused(&["absent.log"]);
    sandbox.sh("whobroke explain .").refused(&["directory"]);
    for (make, reason) in [
        ("gzip <log | head -c -9", "gzip archive is damaged"),
        ("zstd <log | head -c -9", "zstd archive is damaged"),
        ("xz <log | head -c -30", "xz archive is damaged"),
        ("zip -q - log | head -c -30", "zip archive is damaged"),
        ("iconv -f utf8 -t utf16le log", "UTF-16"),
        ("tar -cz log", "tar archive"),
        ("yes | head -c 3000000 | zstd", "limit of 2 MiB"),
    ] {
        sandbox
            .sh(&format!("{make} > bad.log; whobroke explain --max-unpacked 2 bad.log"))
            .refused(&["bad.log", reason]);
    }
}

#[test]
fn text_is_coloured_on_request_and_its_paths_are_short() {
    let sandbox = sandbox();
    let plain = sandbox.sh("whobroke explain log").out;
    assert!(plain.contains("2 | …/llvm/lib/a.c:3:1: error") && !plain.contains('\x1b'), "{plain}");
    assert!(sandbox.sh("whobroke explain --color always log").out.contains("\x1b[31m"));
    assert!(sandbox.ok("whobroke explain --baseline log log").starts_with("No error found"));
    assert_eq!(sandbox.ok("whobroke explain /dev/null"), "The log is empty.");
}
