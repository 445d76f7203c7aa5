//! `--warm`: a fork of a paused tool must be like a fresh process, or not be used.

use super::{Results, codes, results, suite};
use crate::support::{Ran, Sandbox};

/// Each start adds a line to `loads`. Then it shows what it was given, and ends as its first argument says.
const TOOL: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
static int runs, loader;
static const char *early;
static void *idle(void *nothing) { pause(); return nothing; }
__attribute__((constructor)) static void load(void) {
  int file = open(LOADS, O_WRONLY | O_APPEND | O_CREAT, 0600);
  write(file, "\n", 1);
  close(file);
  loader = getpid();
  early = getenv("EARLY");
#ifdef THREADS
  pthread_create(&(pthread_t){0}, NULL, idle, NULL);
#endif
}
int main(int count, char **words) {
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  char here[4096];
  printf("%d %s %s %s %s", ++runs, words[count - 1], getenv("V"), early, getenv("LD_PRELOAD"));
  printf(" %s %o %ld %d %d\n", getcwd(here, sizeof here), umask(0), files.rlim_cur, getchar(), dup(0));
  fprintf(stderr, "error\n");
  if (!strcmp(words[1], "crash")) raise(SIGSEGV);
  if (!strcmp(words[1], "hang")) pause();
  return !strcmp(words[1], "cold") ? loader != getpid() : atoi(words[1]);
}"#;

fn with_tool(flags: &str, scripts: &[&str]) -> Sandbox {
    let sandbox = suite("config.substitutions.append(('%run', os.path.dirname(__file__) + '/tool'))", &[]);
    sandbox
        .write("tool.c", TOOL)
        .ok(&format!("cc -w -pthread {flags} -DLOADS=\\\"$PWD/loads\\\" tool.c -o s/tool"));
    sandbox.write("s/0.t", "RUN: %run 0\n".repeat(10));
    for (script, number) in scripts.iter().zip(1..) {
        sandbox.write(&format!("s/{number}.t"), format!("RUN: {script}\n"));
    }
    sandbox
}

/// Warm and cold give the same. Also returns how many starts the warm run saved.
#[track_caller]
fn same(sandbox: &Sandbox) -> (Results, Ran, isize) {
    let [(cold, _, before), (warm, ran, after)] = ["", "--warm"].map(|option| {
        let (found, ran) = results(
            sandbox,
            &format!("rm -f loads; whobroke lit -j1 --order=lexical --timeout 2 {option} s"),
        );
        (found, ran, sandbox.read("loads").len() as isize)
    });
    assert_eq!(cold, warm);
    (warm, ran, before - after)
}

#[test]
fn a_fork_gets_its_own_arguments_environment_directory_descriptors_and_limits() {
    let scripts = [
        "env V=1 %run 0 'a b' && mkdir %t && cd %t && %run 0",
        "echo x | %run 0 2>&1 | cat && %run 0 < %s > %t 2> %t.err && cat %t %t.err",
        "umask 027 && ulimit -n 40 && %run 0",
        "not %run 3 && not --crash %run crash && ! %run crash",
        "env EARLY=1 %run 0 && env EARLY=2 %run 0",
    ];
    let (found, _, saved) = same(&with_tool("", &scripts));
    assert_eq!(codes(&found), "0.t PASS, 1.t PASS, 2.t PASS, 3.t PASS, 4.t PASS, 5.t PASS");
    assert_eq!(saved, 14, "all but the first three, the paused one, and those that set EARLY");
}

#[test]
fn a_test_that_fails_warm_is_run_cold() {
    let sandbox = with_tool("", &["%run cold", "%run 3", "%run crash", "%run hang"]);
    let (found, ran, _) = same(&sandbox);
    assert_eq!(codes(&found), "0.t PASS, 1.t PASS, 2.t FAIL, 3.t FAIL, 4.t TIMEOUT");
    assert!(ran.err.contains("s :: 1.t failed warm and passed cold"), "{}", ran.err);
}

#[test]
fn a_tool_that_could_differ_is_started_plainly() {
    for (flags, reason) in
        [("-static", "statically"), ("-DTHREADS", "threads"), ("-fsanitize=undefined", "sanitized")]
    {
        let (found, ran, saved) = same(&with_tool(flags, &[]));
        assert!(
            codes(&found) == "0.t PASS" && saved <= 0 && ran.err.contains(reason),
            "{flags}: {}",
            ran.err
        );
    }
}

#[test]
fn a_tool_that_was_replaced_is_started_anew() {
    let sandbox = with_tool("", &["cp /bin/false %t && mv %t %run && not %run 0"]);
    let (found, ran) = results(&sandbox, "whobroke lit -j1 --order=lexical --warm s");
    assert_eq!(
        (&codes(&found)[..], &ran.err[..], sandbox.read("loads").len()),
        ("0.t PASS, 1.t PASS", "", 4)
    );
}
