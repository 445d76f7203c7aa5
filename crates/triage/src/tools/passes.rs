//! The line by which Automake, TAP, Go and home-made scripts say that a test passed.

use super::Framer;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::Cursor;

pub(super) struct Passes;

impl Framer for Passes {
    fn words(&self) -> &'static [&'static str] {
        &["^pass", "^[pass", "^ok ", "^--- pass: "]
    }

    fn read(&mut self, at: &Cursor, scene: &mut Scene) -> bool {
        let passed = re!(
            r"^\s*(?:PASS(?:ED)?:? |\[PASS(?:ED)?\] |--- PASS: |ok (?:\d+ )?(?:- )?) *([\w./\x80-\xff][^#]*?)(?: \(.*\))?$"
        );
        if scene.passed.is_some()
            && let Some(name) = passed.extract(at.line.text)
        {
            scene.test_passed(name);
        }
        false
    }
}
