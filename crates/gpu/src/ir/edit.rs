//! Changes to a module's text.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::{Kind, Module, borders, tokens};

pub(super) fn code_object_flag() -> &'static regex::Regex {
    re!(r#"(?m)^(!\d+ = !\{i32 \d+, !"amd(?:hsa|gpu)_code_object_version", i32 )(\d+)"#)
}

/// The ranges are in order, and apart.
fn splice(text: &str, changes: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (range, new) in changes {
        out.extend([&text[done..range.start], &new]);
        done = range.end;
    }
    out + &text[done..]
}

impl Module {
    pub fn with_code_object_version(&self, version: u32) -> String {
        code_object_flag().replace_all(&self.text, format!("${{1}}{version}")).into_owned()
    }

    /// Where a function names its attribute group, or else where it would.
    fn place_of_group(&self, function: usize) -> Option<Range<usize>> {
        let header = self.source(function).lines().next()?;
        tokens(header).find_map(|(token, at)| token.group().map(|_| at)).or_else(|| {
            let parameters = tokens(header).next()?.1.end + 1;
            let end = parameters + borders(&header[parameters..]).last()? + 1;
            let end =
                end + re!(r"^( (local_)?unnamed_addr)?( addrspace\(\d+\))?").find(&header[end..])?.end();
            Some(end..end)
        })
    }

    /// Changes the attributes of these functions, which are in order.
    pub fn with_attributes(
        &self,
        functions: impl Iterator<Item = usize>,
        edit: impl Fn(&str) -> String,
    ) -> String {
        let first = self.groups.keys().max().map_or(0, |last| last + 1);
        let mut made = BTreeMap::new();
        let mut change = |function: usize| {
            let (own, start) = (&self.attributes(function).text, self.symbols[function].span.start);
            let (new, at, next) = (edit(own), self.place_of_group(function)?, first + made.len() as u32);
            // A group with nothing in it does not parse.
            let name = match new.trim() {
                _ if new == *own => return None,
                "" => String::new(),
                new => format!(
                    "{}#{}",
                    if at.is_empty() { " " } else { "" },
                    made.entry(new.to_owned()).or_insert(next)
                ),
            };
            Some((start + at.start..start + at.end, name))
        };
        let mut text = splice(&self.text, functions.filter_map(&mut change));
        text.extend(made.iter().map(|(new, number)| format!("attributes #{number} = {{ {new} }}\n")));
        text
    }

    /// For analysis alone: passes skip no function, and drop no call because its result is known.
    pub fn loosened(&self) -> String {
        let loosen = |group: &regex::Captures| {
            re!(r"\b(optnone|willreturn)\b").replace_all(&group[0], "nounwind").into_owned()
        };
        re!(r"(?m)^attributes #.*").replace_all(&self.text, loosen).into_owned()
    }

    /// The lists that keep symbols alive, which may not hold a null.
    pub fn used_lists(&self) -> impl Iterator<Item = usize> {
        ["llvm.used", "llvm.compiler.used"].into_iter().filter_map(|name| self.find(name))
    }

    /// The function behind an alias, through any others.
    pub fn resolve(&self, symbol: usize) -> usize {
        let next = |&at: &usize| {
            Some(self.uses(at).first()?.symbol).filter(|_| self.symbols[at].kind == Kind::Alias)
        };
        std::iter::successors(Some(symbol), next).take(1000).last().unwrap_or(symbol)
    }

    /// Deletes these symbols, and turns their uses into null.
    pub fn without_symbols(&self, gone: &HashSet<usize>) -> String {
        let is_gone = |name: &str| self.find(name).is_some_and(|symbol| gone.contains(&symbol));
        let mut changes: Vec<_> =
            gone.iter().map(|&symbol| (self.symbols[symbol].span.clone(), String::new())).collect();
        for list in self.used_lists() {
            let (source, name) = (self.source(list), &self.symbols[list].name);
            let Some(parts) = re!(r"\[\d+ x ([^\]]+)\] \[(.*)\](.*\n?)$").captures(source) else { continue };
            let items = re!(r#"(?:"[^"]*"|[^,"])+"#).find_iter(&parts[2]).map(|item| item.as_str().trim());
            let stays =
                |item: &&str| !tokens(item).filter_map(|(token, _)| token.name()).any(|name| is_gone(&name));
            let items: Vec<&str> = items.filter(stays).collect();
            let line = match items.len() {
                0 => String::new(),
                count => format!(
                    "@{name} = appending global [{count} x {}] [{}]{}",
                    &parts[1],
                    items.join(", "),
                    &parts[3]
                ),
            };
            changes.push((self.symbols[list].span.clone(), line));
        }
        changes.sort_by_key(|(span, _)| span.start);
        let text = splice(&self.text, changes);
        let uses = tokens(&text).filter(|(token, _)| token.name().is_some_and(|name| is_gone(&name)));
        splice(&text, uses.map(|(_, at)| (at, "null".to_owned())))
    }
}
