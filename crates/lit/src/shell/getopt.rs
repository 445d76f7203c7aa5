//! The options of the builtins, read as Python's `gnu_getopt` does.

pub struct Parsed<'a> {
    /// Each with its value, or an empty one.
    pub options: Vec<(String, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl Parsed<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(own, _)| own == name).map(|(_, value)| *value)
    }
}

/// `letters` has a colon after each one that takes a value. `long` may be cut short.
pub fn parse<'a>(words: &'a [String], letters: &str, long: &str) -> Result<Parsed<'a>, String> {
    let (mut parsed, mut words) =
        (Parsed { options: Vec::new(), operands: Vec::new() }, words.iter().map(String::as_str));
    while let Some(word) = words.next() {
        match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(""), _) => parsed.operands.extend(&mut words),
            (Some(name), _) if long.starts_with(name) => parsed.options.push((long.to_owned(), "")),
            (Some(name), _) => {
                return Err(format!("option --{} not recognized", name.split('=').next().unwrap_or(name)));
            }
            (_, None | Some("")) => parsed.operands.push(word),
            (_, Some(cluster)) => {
                for (place, letter) in cluster.char_indices() {
                    let known = letters.split_once(letter).filter(|_| letter != ':');
                    let (_, after) = known.ok_or_else(|| format!("option -{letter} not recognized"))?;
                    if !after.starts_with(':') {
                        parsed.options.push((letter.into(), ""));
                        continue;
                    }
                    let value =
                        Some(&cluster[place + 1..]).filter(|it| !it.is_empty()).or_else(|| words.next());
                    parsed.options.push((
                        letter.into(),
                        value.ok_or_else(|| format!("option -{letter} requires argument"))?,
                    ));
                    break;
                }
            }
        }
    }
    Ok(parsed)
}
