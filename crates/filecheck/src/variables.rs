//! String and numeric variables. Names become numbers while the check file is read.

use foldhash::HashMap;

use crate::Dialect;
use crate::number::{Format, Integer};
use crate::scan::Complaint;

pub const LINE: &[u8] = b"@LINE";

const IS_IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

pub struct Text<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// Whether a definition has been read.
    pub is_declared: bool,
}

pub struct Number<'a> {
    pub name: &'a [u8],
    pub format: Format,
    /// The line that defines it, if that is the first to name it.
    pub line: Option<u32>,
    pub value: Option<Integer>,
}

/// What a variable, by its id, held before it was set.
pub enum Earlier<'a> {
    Text(usize, Option<&'a [u8]>),
    Number(usize, Option<Integer>),
}

#[derive(Default)]
pub struct Variables<'a> {
    pub texts: Vec<Text<'a>>,
    pub numbers: Vec<Number<'a>>,
    text_ids: HashMap<&'a [u8], usize>,
    number_ids: HashMap<&'a [u8], usize>,
    /// Which of the numbers is `@LINE`.
    pub line: usize,
    /// Those that the next label may have to forget.
    scoped_texts: Vec<u32>,
    scoped_numbers: Vec<usize>,
}

/// Takes a variable's name off the text. It starts with `@` for a pseudo variable, and `$` for a global one.
pub fn name<'a>(text: &mut &'a [u8]) -> Result<&'a [u8], Complaint<'a>> {
    let (sigil, kind) = match text.first() {
        Some(b'@') => (1, "pseudo "),
        Some(b'$') => (1, "global "),
        _ => (0, ""),
    };
    match text.get(sigil) {
        None => return Err((&text[sigil..], join!["empty ", kind, "variable name"])),
        Some(first) if !first.is_ascii_alphabetic() && *first != b'_' => {
            return Err((text, join!["invalid variable name"]));
        }
        Some(_) => {}
    }
    let end = text[sigil..].iter().position(|&byte| !IS_IN_NAME[usize::from(byte)]);
    Ok(text.split_off(..end.map_or(text.len(), |end| sigil + end)).unwrap_or_default())
}

impl<'a> Variables<'a> {
    pub fn text(&mut self, name: &'a [u8]) -> usize {
        *self.text_ids.entry(name).or_insert_with(|| {
            self.texts.push(Text { name, value: None, is_declared: false });
            self.texts.len() - 1
        })
    }

    pub fn declare_text(&mut self, name: &'a [u8]) -> Result<usize, Complaint<'a>> {
        if self.number_ids.contains_key(name) {
            return Err((name, join!["numeric variable with name '", name, "' already exists"]));
        }
        let id = self.text(name);
        self.texts[id].is_declared = true;
        Ok(id)
    }

    pub fn is_text(&self, name: &[u8]) -> bool {
        self.text_ids.get(name).is_some_and(|&id| self.texts[id].is_declared)
    }

    /// The format and the line count only if this is its first mention.
    pub fn number(&mut self, name: &'a [u8], format: Format, line: Option<u32>) -> usize {
        *self.number_ids.entry(name).or_insert_with(|| {
            self.scoped_numbers.push(self.numbers.len());
            self.numbers.push(Number { name, format, line, value: None });
            self.numbers.len() - 1
        })
    }

    pub fn set_text(&mut self, id: usize, value: &'a [u8]) -> Earlier<'a> {
        let earlier = self.texts[id].value.replace(value);
        if earlier.is_none() {
            self.scoped_texts.push(id as u32);
        }
        Earlier::Text(id, earlier)
    }

    pub fn set_number(&mut self, id: usize, value: Integer, dialect: Dialect) -> Earlier<'a> {
        let earlier = self.numbers[id].value.replace(value);
        if earlier.is_none() && dialect != Dialect::Llvm19 {
            self.scoped_numbers.push(id);
        }
        Earlier::Number(id, earlier)
    }

    /// Brings the earlier values back. A second call undoes the first.
    pub fn exchange(&mut self, values: &mut [Earlier<'a>]) {
        for earlier in values {
            match earlier {
                Earlier::Text(id, value) => std::mem::swap(&mut self.texts[*id].value, value),
                Earlier::Number(id, value) => std::mem::swap(&mut self.numbers[*id].value, value),
            }
        }
    }

    pub fn forget_locals(&mut self) {
        for id in self.scoped_texts.drain(..) {
            let Text { name, value, .. } = &mut self.texts[id as usize];
            value.take_if(|_| !name.starts_with(b"$"));
        }
        for id in self.scoped_numbers.drain(..) {
            let Number { name, value, .. } = &mut self.numbers[id];
            value.take_if(|_| !name.starts_with(b"$"));
        }
    }
}
