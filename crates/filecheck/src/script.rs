//! A check file and its options, read into the steps that the input must satisfy.

use std::ops::Range;

use crate::document::{Document, Level, Printer, fold_blanks, offset};
use crate::expression::{self, Unknown};
use crate::number::Format;
use crate::pattern::{Parts, Pattern, Refusal};
use crate::scan::{Complaint, Directive, Kind, Scanner};
use crate::variables::{self, LINE, Variables};
use crate::{File, Options};

const IMPLICIT_START: &str = "-implicit-check-not='";

/// The check file, and after it the options that hold patterns, in the form in which LLVM quotes them.
/// They share one buffer, so that any slice of it tells where it is from.
pub struct Sources {
    name: Vec<u8>,
    bytes: Vec<u8>,
    /// The check file, the definitions, and each implicit pattern.
    parts: Vec<Range<usize>>,
    definitions: Vec<Range<usize>>,
}

impl Sources {
    pub fn new(options: &Options, File { name, mut bytes }: File) -> Self {
        fold_blanks(&mut bytes, options.strict_whitespace);
        let (mut parts, mut definitions) = (Vec::from_iter(Some(0..bytes.len())), Vec::new());
        bytes.push(0);
        for (place, definition) in options.definitions.iter().enumerate() {
            bytes.extend(join![format!("Global define #{}: ", place + 1), definition]);
            let is_number = definition.starts_with(b"#");
            if is_number {
                bytes.extend(join![
                    " (parsed as: [[",
                    definition.splitn(2, |&byte| byte == b'=').collect::<Vec<_>>().join(&b':')
                ]);
            }
            definitions.push(bytes.len() - definition.len()..bytes.len());
            bytes.extend(if is_number { "]])\n" } else { "\n" }.bytes());
        }
        parts.push(parts[0].end + 1..bytes.len());
        for pattern in &options.implicit_check_not {
            let start = bytes.len() + 1;
            bytes.extend(join!["\0", IMPLICIT_START, pattern, "'"]);
            parts.push(start..bytes.len());
        }
        Self { name, bytes, parts, definitions }
    }
}

pub struct Script<'a> {
    /// The check file's.
    pub name: &'a [u8],
    documents: Vec<Document<'a>>,
    pub patterns: Vec<Pattern<'a>>,
    pub parts: Parts<'a>,
    /// How many of the patterns are `--implicit-check-not`s. They come first.
    pub implicit: usize,
    /// Whether any pattern moves on in the input.
    has_step: bool,
}

fn define<'a>(
    text: &'a [u8],
    options: &Options,
    variables: &mut Variables<'a>,
) -> Result<(), Vec<Result<Complaint<'a>, Unknown<'a>>>> {
    let one = |complaint| vec![Ok(complaint)];
    if let Some(block) = text.strip_prefix(b"#") {
        let mut terms = Vec::new();
        let block = expression::parse(block, false, None, variables, &mut terms)
            .map_err(|all| all.into_iter().map(Ok).collect::<Vec<_>>())?;
        let id = block.defines.filter(|_| !terms.is_empty());
        let id = id.ok_or_else(|| one((text, join!["a numeric variable needs a name and a value"])))?;
        let value = expression::value(&terms, variables)
            .map_err(|all| all.into_iter().map(Err).collect::<Vec<_>>())?;
        variables.set_number(id, value, options.dialect);
        return Ok(());
    }
    let (whole, value) = text.split_at(memchr::memchr(b'=', text).unwrap_or_default());
    let name = variables::name(&mut { whole }).map_err(one)?;
    if name.starts_with(b"@") || name != whole {
        return Err(one((whole, join!["invalid name in string variable definition '", whole, "'"])));
    }
    let id = variables.declare_text(name).map_err(one)?;
    // The first of two definitions stands.
    variables.set_text(id, variables.texts[id].value.unwrap_or(&value[1..]));
    Ok(())
}

impl<'a> Script<'a> {
    /// Which of the documents has the slice, that document, and where it has it.
    pub fn locate(&self, part: &[u8]) -> (usize, &Document<'a>, usize) {
        let place = self
            .documents
            .iter()
            .position(|document| offset(document.text, part) <= document.text.len())
            .unwrap_or_default();
        (place, &self.documents[place], offset(self.documents[place].text, part))
    }

    pub fn diagnose(&self, printer: &mut Printer, at: &[u8], level: Level, message: impl AsRef<[u8]>) {
        let (_, document, at) = self.locate(at);
        printer.diagnose(document, at..at, level, message);
    }

    /// Returns the exit code.
    fn refuse(&self, printer: &mut Printer, refusal: Refusal) -> u8 {
        let (code, gap, complaints) = match refusal {
            Refusal::Plain(complaint) => (2, "", vec![complaint]),
            Refusal::Spaced(complaints) => (2, "\n", complaints),
            Refusal::Fatal(complaint) => (1, "", vec![complaint]),
        };
        for (at, message) in complaints {
            self.diagnose(printer, at, Level::Error, message);
            printer.write(gap);
        }
        code
    }

    fn add(
        &mut self,
        mut pattern: Pattern<'a>,
        options: &Options,
        variables: &mut Variables<'a>,
    ) -> Result<(), Refusal<'a>> {
        pattern.parse(options, variables, &mut self.parts)?;
        let (prefix, kind) = (pattern.directive.prefix, pattern.kind());
        if kind == Kind::Label
            && (!self.parts.gaps(&pattern).is_empty()
                || self.parts.captures(&pattern).iter().any(|capture| !capture.is_number))
        {
            return Err((prefix, join!["found '", prefix, "-LABEL:' with variable definition or use"]).into());
        }
        if matches!(kind, Kind::Next | Kind::Same | Kind::Empty) && !self.has_step {
            return Err((
                prefix,
                join![
                    "found '",
                    prefix,
                    pattern.directive.suffix(),
                    "' without previous '",
                    prefix,
                    ": line"
                ],
            )
                .into());
        }
        self.has_step |= kind.is_step();
        self.patterns.push(pattern);
        Ok(())
    }

    /// The error is an exit code, whose reason has been printed.
    pub fn read(
        options: &'a Options,
        sources: &'a Sources,
        printer: &mut Printer,
    ) -> Result<(Self, Variables<'a>), u8> {
        let names =
            [&sources.name[..], b"Global defines"].into_iter().chain(std::iter::repeat(&b"command line"[..]));
        let documents = names
            .zip(&sources.parts)
            .map(|(name, part)| Document::new(name, &sources.bytes[part.clone()]))
            .collect();
        let mut script = Self {
            name: &sources.name,
            documents,
            patterns: Vec::new(),
            parts: Parts::default(),
            implicit: options.implicit_check_not.len(),
            has_step: false,
        };
        let mut variables = Variables::default();
        for range in &sources.definitions {
            for fault in
                define(&sources.bytes[range.clone()], options, &mut variables).err().into_iter().flatten()
            {
                match fault {
                    Ok(complaint) => drop(script.refuse(printer, Refusal::Spaced(vec![complaint]))),
                    Err(Unknown::Undefined(name)) => printer.write(join!["undefined variable: ", name, "\n"]),
                    Err(Unknown::Overflow) => printer.write("overflow error\n"),
                }
            }
        }
        if !printer.bytes.is_empty() {
            return Err(2);
        }
        variables.line = variables.number(LINE, Format::UNSIGNED, None);

        for part in &sources.parts[2..] {
            let text = &sources.bytes[part.start + IMPLICIT_START.len()..part.end - 1];
            let mut pattern = Pattern::new(Directive::new(b"IMPLICIT-CHECK", Kind::Not), text, None);
            // LLVM reports a fault here, and goes on with what it has read of the pattern.
            if pattern
                .parse(options, &mut variables, &mut script.parts)
                .is_err_and(|refusal| script.refuse(printer, refusal) == 1)
            {
                return Err(1);
            }
            script.patterns.push(pattern);
        }

        let (text, prefixes) = (script.documents[0].text, options.checks());
        let (mut scanner, mut unused) = (Scanner::new(options, text), prefixes.clone());
        while let Some((directive, pattern)) =
            scanner.next().map_err(|complaint| script.refuse(printer, complaint.into()))?
        {
            unused.retain(|prefix| *prefix != directive.prefix);
            let added =
                script.add(Pattern::new(directive, pattern, Some(scanner.line)), options, &mut variables);
            added.map_err(|refusal| script.refuse(printer, refusal))?;
        }
        let is_lacking =
            unused.len() == prefixes.len() || (!unused.is_empty() && !options.allow_unused_prefixes);
        if is_lacking && (script.implicit == 0 || !options.check_prefixes.is_empty()) {
            unused.sort_unstable();
            let plural = if unused.len() > 1 { "es" } else { "" };
            printer.write(join![
                "error: no check strings found with prefix",
                plural,
                " '",
                unused.join(&b":', '"[..]),
                ":'\n"
            ]);
            return Err(2);
        }
        if script.implicit > 0 || script.patterns.last().is_some_and(|last| !last.kind().is_step()) {
            script.patterns.push(Pattern::new(
                Directive::new(prefixes[0], Kind::End),
                &text[scanner.at..scanner.at],
                None,
            ));
        }
        Ok((script, variables))
    }
}
