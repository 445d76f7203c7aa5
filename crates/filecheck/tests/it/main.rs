//! Compares with LLVM's binaries, which `scripts/test` installs. `CASES` sets how many cases each
//! generator makes, and `SEED` where it starts.

mod beyond;
mod generate;
mod judge;

use fastrand::Rng;
use whobroke_filecheck::Dialect;

use crate::judge::{Case, compare};

fn agree(dialect: Dialect, generate: fn(&mut Rng) -> Case) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, mut codes, mut differences) = (setting("SEED", 0), [0; 3], Vec::new());
    let mut crashes = 0;
    for seed in first..first + setting("CASES", 500) {
        match compare(&generate(&mut Rng::with_seed(seed)), dialect) {
            Ok(Some(code)) => codes[usize::from(code)] += 1,
            Ok(None) => crashes += 1,
            Err(difference) => differences.push(format!("seed {seed}: {difference}")),
        }
    }
    println!("exit codes 0, 1 and 2: {codes:?}; LLVM's crashed or hung on {crashes}");
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(3)].join("\n")
    );
    assert!(codes[0] > 0 && codes[1] > 0, "the cases are one-sided: {codes:?}");
}

#[test]
fn regexes_match_and_capture_as_llvms() {
    agree(Dialect::Llvm22, generate::regexes);
}

#[test]
fn directives_and_options_act_as_llvms() {
    agree(Dialect::Llvm22, generate::directives);
}

#[test]
fn numbers_are_worked_out_as_llvms() {
    agree(Dialect::Llvm22, generate::numbers);
}

#[test]
fn damaged_check_files_are_read_as_llvm_reads_them() {
    agree(Dialect::Llvm22, generate::damaged);
}

#[test]
fn it_can_act_as_llvm_19() {
    agree(Dialect::Llvm19, |chance| {
        if chance.bool() { generate::directives(chance) } else { generate::numbers(chance) }
    });
}

#[test]
fn command_lines_are_read_as_llvm_reads_them() {
    for line in [
        "",
        "c d",
        "--foo",
        "c --check-prefx=A",
        "c --check-prefix",
        "c -check-prefix CHECK -v=0",
        "c --dump-input=x",
        "c --dump-input-context=-1",
        "c -dump-input-context 0x10 -dump-input always",
        "c -v=x",
        "c -D",
        "c -D X=1",
        "c -D=1 -DX",
        "c --DX=1 -vDY=2",
        "c -vvv -dump-input=never",
        "-- c",
        "c @missing",
        "c @options",
        "c --check-prefix=CHECK,B",
        "c --check-prefixes=CHECK,,B",
        "c --check-prefixes=Z,CHECK,B",
        "c --check-prefix=RUN",
        "c --comment-prefixes=CHECK",
        "missing",
        "c --input-file=missing",
        "c --input-file=empty",
        "c --input-file empty --allow-empty",
        "c -help=1",
        "-dump-input=help",
        "-dump-input=help -color",
        "c -D#X=Y -D#Z=div(1,0) -D@A=1 -DB+=1 -D#%q,C=1 -DS=1 -D#S=2",
        "c --implicit-check-not={{(}}",
        "c --implicit-check-not=",
        "c --implicit-check-not=[[a]b]]",
        "c --stats --disable-symbolication",
    ] {
        let files = [
            ("c", "CHECK: a\n"),
            ("options", "'-check-prefix'\r\n\"CH\"E\\CK -v -dump-input=always"),
            ("empty", ""),
        ];
        let case = Case {
            input: "a\n".into(),
            files: files.map(|(name, text)| (name, text.into())).into(),
            arguments: line.split_whitespace().map(Into::into).collect(),
        };
        assert_eq!(compare(&case, Dialect::Llvm22).map(|code| code.is_some()), Ok(true));
    }
}
