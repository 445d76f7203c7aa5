//! Configure scripts compile small programs to learn what works. Their errors are answers.

use super::Recogniser;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::{Cursor, Line};

/// A printed `config.log`, in which each probe's output runs to the next numbered entry.
pub(super) const PROBE: Recogniser = Recogniser { words: &["^configure:"], read };

fn read(at: &Cursor, scene: &mut Scene) -> Option<()> {
    let is_entry = |line: &Line| re!(r"^configure:\d+: ").is_match(line.text);
    if !is_entry(&at.line) || at.line.text.contains(": error: ") {
        return None;
    }
    let length = at.after().position(|line| is_entry(&line)).unwrap_or(0);
    scene.claim(at, at.after().take(length).last().unwrap_or(at.line));
    Some(())
}

/// Whether the text names a probe of Autoconf, CMake or Meson.
pub(super) fn is_probe(text: &str) -> bool {
    re!(r"\bconftest\.[cCfso]|CMakeTmp|CMakeScratch|cmTC_|CompilerId|meson-private|-configure/conftest")
        .is_match(text)
}
