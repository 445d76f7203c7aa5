//! Any check file, on any input, gives an exit code without a panic; and one that fails says why.
//! The lint reads it without a panic too.

#![no_main]

use std::io;

use whobroke_filecheck::{Dialect, Dump, File, Host, Options, check, run};

struct OneFile<'a>(&'a [u8]);

impl Host for OneFile<'_> {
    fn read(&mut self, _: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.0.to_vec())
    }

    fn files_in(&mut self, _: &[u8]) -> Option<io::Result<Vec<Vec<u8>>>> {
        None
    }

    fn variable(&self, _: &str) -> Option<Vec<u8>> {
        None
    }

    fn is_terminal(&self) -> bool {
        false
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&flags, rest)) = input.split_first() else { return };
    let mut parts = rest.splitn(3, |&byte| byte == 0xff).map(<[u8]>::to_vec);
    let [checks, text] = [(); 2].map(|()| parts.next().unwrap_or_default());
    let more = parts.next();
    let is_on = |bit: u8| flags >> bit & 1 == 1;
    let options = Options {
        match_full_lines: is_on(0),
        strict_whitespace: is_on(1),
        enable_var_scope: is_on(2),
        diff: is_on(3),
        colour: is_on(4),
        verbosity: u8::from(is_on(5)) * 2,
        dump: if is_on(6) { Dump::Always } else { Dump::Fail },
        definitions: more.clone().filter(|_| is_on(7)).into_iter().collect(),
        implicit_check_not: more.filter(|_| !is_on(7)).into_iter().collect(),
        allow_empty: true,
        ..Options::default()
    };
    let lint = ["FileCheck", "--lint", "c"].map(Vec::from);
    assert!(run(&lint, Dialect::Llvm22, &mut OneFile(&checks)).code < 2);
    let outcome = check(&options, File::new("c", checks), File::new("i", text));
    assert!(outcome.code == 0 || !outcome.stderr.is_empty());
    assert!(outcome.code != 0 || outcome.mismatches.is_empty());
});
