//! The "possible intended match": where the input is the fewest edits from the pattern's text.

use crate::Dialect;

/// How far into the input it looks, and how many edits are too many.
const REACH: usize = 4096;
const TOO_FAR: f64 = 50.0;

/// Levenshtein's distance to one text, 64 rows of the table at a time (Myers 1999, in Hyyrö's form).
struct Meter {
    length: usize,
    /// For each block of rows and each byte, where the text has that byte.
    places: Vec<[u64; 256]>,
    /// For each block, its part of the last column.
    column: Vec<Slopes>,
}

/// Where the table rises, and where it falls.
type Slopes = (u64, u64);

/// The block in the next column, and what it carries to the block below.
fn step((rises, falls): Slopes, equal: u64, (rise_in, fall_in): Slopes) -> (Slopes, Slopes) {
    let (down, equal) = (equal | falls, equal | fall_in);
    let across = ((equal & rises).wrapping_add(rises) ^ rises) | equal;
    let (rise, fall) = (falls | !(across | rises), rises & across);
    let (shifted_rise, shifted_fall) = (rise << 1 | rise_in, fall << 1 | fall_in);
    ((shifted_fall | !(down | shifted_rise), shifted_rise & down), (rise >> 63, fall >> 63))
}

impl Meter {
    fn new(text: &[u8]) -> Self {
        let mut places = vec![[0; 256]; text.len().div_ceil(64)];
        text.iter().enumerate().for_each(|(at, &byte)| places[at / 64][usize::from(byte)] |= 1 << (at % 64));
        Self { length: text.len(), column: vec![(0, 0); places.len()], places }
    }

    fn distance(&mut self, other: &[u8]) -> usize {
        if let ([places], [column]) = (&self.places[..], &mut self.column[..]) {
            // One block stays in registers.
            *column =
                other.iter().fold((!0, 0), |block, &byte| step(block, places[usize::from(byte)], (1, 0)).0);
        } else {
            self.column.fill((!0, 0));
            for &byte in other {
                let mut carry = (1, 0);
                for (block, places) in self.column.iter_mut().zip(&self.places) {
                    (*block, carry) = step(*block, places[usize::from(byte)], carry);
                }
            }
        }
        self.column.iter().enumerate().fold(other.len(), |sum, (block, (rises, falls))| {
            let rows = u64::MAX >> (64 * (block + 1)).saturating_sub(self.length);
            sum + (rises & rows).count_ones() as usize - (falls & rows).count_ones() as usize
        })
    }
}

/// Each line that is passed costs a hundredth of an edit, and the first of the best places wins.
pub fn nearest(example: &[u8], text: &[u8], dialect: Dialect) -> Option<usize> {
    let reach = text.len().min(REACH);
    if dialect != Dialect::Llvm19 && reach * example.len() > REACH * REACH / 2 {
        return None;
    }
    let (mut meter, mut best, mut start) = (Meter::new(example), (TOO_FAR, None), 0);
    let text = &text[..text.len().min(reach + example.len())];
    for (passed, end) in memchr::memchr_iter(b'\n', text).chain([text.len()]).enumerate() {
        let line = &text[start..end];
        // A line feed counts as passed at its own place.
        let tolls = [passed, passed + 1].map(|lines| lines as f64 / 100.0);
        // The distance at one place bounds that at the next: the window loses a byte, and may gain one.
        let mut at_least = 0_usize;
        for column in 0..(line.len() + 1).min(reach.saturating_sub(start)) {
            let window = &line[column..line.len().min(column + example.len())];
            let (lacking, toll) = (example.len() - window.len(), tolls[usize::from(column == line.len())]);
            // Further on, the window is no longer.
            if lacking as f64 + toll >= best.0 {
                break;
            }
            at_least = at_least.saturating_sub(if lacking == 0 { 2 } else { 1 });
            if at_least as f64 + toll >= best.0 || line.get(column).is_some_and(crate::document::is_blank) {
                continue;
            }
            at_least = meter.distance(window);
            if at_least as f64 + toll < best.0 {
                best = (at_least as f64 + toll, Some(start + column));
            }
        }
        start = end + 1;
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_distance_is_levenshteins() {
        let mut chance = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let [one, other]: [Vec<u8>; 2] =
                [(); 2].map(|()| (0..chance.usize(..200)).map(|_| chance.u8(..3)).collect());
            assert_eq!(Meter::new(&one).distance(&other), strsim::generic_levenshtein(&one, &other));
        }
    }
}
