//! Directives, substitutions and the internal shell.

use fastrand::Rng;

use super::{agree, codes, results, suite};

const SUBSTITUTIONS: &str = r"
import lit.TestingConfig
config.available_features |= {'a', 'b-1', 'target=x86_64-linux'}
config.substitutions += [
    ('%{outer}', '%{inner} out'), ('%{inner}', 'in'), ('%cc1', r'one\two'), ('%cc', '%cc1 %%cc'),
    (r'(?<![-\w/])tool(?![-\w.])', 'echo tool'),
    (r'%twice\((\w+)\)', lit.TestingConfig.SubstituteCaptures(r'\1\g<1>')),
]";

/// One of the choices that `¦` parts.
fn pick<'a>(chance: &mut Rng, choices: &'a str) -> &'a str {
    let all: Vec<&str> = choices.split('¦').collect();
    all[chance.usize(..all.len())]
}

fn generated(config: &str, count: u64, script: fn(&mut Rng) -> String) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, sandbox) = (setting("SEED", 0), suite(config, &[]));
    for seed in first..first + setting("CASES", count) {
        sandbox.write(&format!("s/{}/{seed}.t", seed % 7), script(&mut Rng::with_seed(seed)));
    }
    let all = codes(&agree(&sandbox, "lit s", "whobroke lit s"));
    assert!(all.contains(" PASS") && all.contains(" FAIL"), "the cases are one-sided");
}

#[test]
fn generated_commands_run_as_in_lits_shell() {
    generated("", 250, |chance| {
        let command = |chance: &mut Rng| {
            let prefix = pick(chance, "¦¦¦¦¦¦not ¦! ¦not not ¦env V=1 ¦env -u V ¦not --crash ¦not env V=2 ");
            let words = pick(
                chance,
                r#"true¦true¦false¦echo a  'b  c'¦echo -n "q\"" a\ b¦echo -e 'x\ty'¦sh -c 'echo out; echo err >&2; exit 3'¦printenv V¦sh -c 'kill -TERM $$'¦cat f¦cat¦cat -v f g¦ls f*¦count 1¦FileCheck --allow-empty %s¦diff f g¦diff -u f f¦missing¦:¦cd d¦mkdir -p d/e¦mkdir d¦rm -rf d¦rm g¦export V=3¦pushd d¦popd¦umask 077¦sh -c umask¦ulimit -n 50¦sh -c 'ulimit -n'¦echo %{readfile:f}"#,
            );
            let redirect =
                pick(chance, "¦¦¦¦¦¦ > o¦ >> o¦ 2> e¦ 2>&1¦ < f¦ &> o¦ > o 2>&1¦ 2>&1 > o¦ > /dev/null¦ >&2");
            format!("{prefix}{words}{redirect}")
        };
        // What a writer gets done before its pipeline is given up depends on timing, so readers are plain.
        let line = |chance: &mut Rng| match chance.u8(..6) {
            0 | 1 => format!("{} {} {}", command(chance), pick(chance, "&&¦||¦;"), command(chance)),
            2 => {
                let writer = pick(
                    chance,
                    "echo one¦cat %t/f¦not cat %t/none¦false¦sh -c 'echo e >&2' 2>&1¦sh -c 'echo e >&2'",
                );
                format!(
                    "{writer} | {}",
                    pick(chance, "sort¦FileCheck %s¦not FileCheck %s¦count 1¦diff - %t/f¦sort | cat > o")
                )
            }
            _ => command(chance),
        };
        let lines: String = (0..chance.u8(1..4)).map(|_| format!("RUN: {}\n", line(chance))).collect();
        format!("RUN: mkdir -p %t/d && cd %t && echo one > f && echo two > g\n{lines}CHECK: one\n")
    });
}

#[test]
fn generated_directives_and_substitutions_mean_what_they_do_in_lit() {
    generated(SUBSTITUTIONS, 400, |chance| {
        let condition = |chance: &mut Rng| {
            let one = |chance: &mut Rng| {
                pick(chance, "a¦a¦b-1¦c¦!c¦true¦target={{x86.*}}¦{{[ab]}}¦(a || c)¦*¦(¦a b").to_owned()
            };
            (0..chance.u8(..2))
                .fold(one(chance), |left, _| left + pick(chance, " && ¦ || ¦, ") + &one(chance))
        };
        let word = |chance: &mut Rng| {
            pick(
                chance,
                "%s¦%S¦%p¦%t¦%/t¦%:t¦%{s:real}¦%{/t:regex_replacement}¦%basename_t¦%{s:basename}¦%{t:stem}¦%{pathsep}¦%{fs-sep}¦%%¦%%s¦%%%s¦\
                 %(line)¦%(line+2)¦%(line - 1)¦%cc¦%cc1¦tool¦a-tool¦%twice(ab)¦%{outer}¦%{inner}¦%{own}¦é¦\
                 %if a %{yes%}¦%if c %{yes%} %else %{%if a %{%cc%}%}¦%if a %{¦%T",
            )
            .to_owned()
        };
        let line = |chance: &mut Rng| {
            match chance.u8(..14) {
            0 => format!("{} {}", pick(chance, "REQUIRES:¦UNSUPPORTED:¦XFAIL:"), condition(chance)),
            1 => format!("DEFINE: %{{{}}} = {}", pick(chance, "own¦own¦own¦inner¦1"), word(chance)),
            2 => format!("REDEFINE: %{{{}}} = {}", pick(chance, "inner¦outer¦own"), word(chance)),
            3 => pick(chance, "END.¦RUN:¦RUN: false¦RUN: false¦RUN: echo 'open¦ALLOW_RETRIES: 1¦ALLOW_RETRIES: x¦no directive").to_owned(),
            4 => format!("RUN: echo {} \\\n// RUN: {}", word(chance), word(chance)),
            _ => format!("RUN: echo {} '{}'", word(chance), word(chance)),
        }
        };
        let end = pick(chance, "\n¦\n¦\r\n");
        (0..chance.u8(1..5)).map(|_| format!("// {}{end}", line(chance))).collect()
    });
}

#[test]
fn diff_judges_files_and_directories_as_lits() {
    let sandbox = suite("", &[]);
    let files = [
        ("a", "a b\nc\n"),
        ("blanks", "a  b \nc\n"),
        ("dos", "a b\r\nc\r\n"),
        ("open", "a b\nc"),
        ("other", "a b\nd\n"),
    ];
    for (name, content) in files {
        sandbox.write(&format!("s/files/{name}"), content).write(&format!("s/files/in-{name}/f"), content);
        for (place, options) in ["", "-u", "-w", "-b", "--strip-trailing-cr", "-U0", "-r"].iter().enumerate()
        {
            let folder = if *options == "-r" { "in-" } else { "" };
            sandbox.write(
                &format!("s/{name}{place}.t"),
                format!("RUN: cd %S/files && diff {options} {folder}a {folder}{name}\n"),
            );
        }
    }
    assert!(
        codes(&agree(&sandbox, "lit s", "whobroke lit s")).contains("dos0.t FAIL, dos1.t FAIL, dos2.t PASS")
    );
}

#[test]
fn only_a_known_filecheck_runs_in_process() {
    let tests = [(
        "a.t",
        "RUN: echo a | FileCheck %s\nRUN: echo b | not FileCheck %s\nRUN: echo a | count 1\nCHECK: a",
    )];
    let sandbox = suite("config.environment['PATH'] = lit_config.params['bin'] + ':/usr/bin'", &tests);
    // It passes everything, so the test fails just where this really runs.
    sandbox.write("f.c", "#include <stdio.h>\nint main(int n, char **w) { if (w[1][0] == '-') puts(\"LLVM version \" V); else while (getchar() > 0); }");
    for version in ["22.1.0", "24.1.0"] {
        sandbox.ok(&format!("mkdir {version} && cc f.c -DV='\"{version}\"' -o {version}/FileCheck"));
    }
    let run = |options: &str| results(&sandbox, &format!("whobroke lit s {options}"));
    assert_eq!(codes(&run("-Dbin=$PWD/22.1.0:/usr/lib/llvm-22/bin").0), "a.t PASS");
    assert_eq!(codes(&run("-Dbin=$PWD/24.1.0:/usr/lib/llvm-22/bin").0), "a.t FAIL");
    assert_eq!(codes(&run("-Dbin=$PWD/22.1.0:/usr/lib/llvm-22/bin --in-process=off").0), "a.t FAIL");
    let (_, both) = run("-Dbin=$PWD/22.1.0:/usr/lib/llvm-22/bin --in-process=both");
    assert!(
        both.code == 2 && both.err.contains("exits with 1 in process, and really with 0"),
        "{}",
        both.err
    );
    for version in [19, 22] {
        assert_eq!(run(&format!("-Dbin=/usr/lib/llvm-{version}/bin --in-process=both")).1.code, 0);
    }
}

#[test]
fn a_flood_of_output_is_bounded_and_keeps_both_ends() {
    let sandbox = suite("", &[("a.t", "RUN: sh -c 'echo first; yes | head -c 400000000; echo last; false'")]);
    let command = "/usr/bin/time -o ../peak -f %M whobroke lit -Doutput_limit=1000000000 s";
    let output = &results(&sandbox, command).0["a.t"].1;
    assert!(output.contains("# | first\n") && output.contains("# | last\n") && output.len() < 40 << 20);
    assert!(sandbox.read("../peak").lines().last().unwrap().parse::<u32>().unwrap() < 200_000);
}
