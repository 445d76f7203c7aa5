//! The language of lit's internal shell, with its quirks: a word's first letter is never an escape or a glob
//! unless the word has no quoting at all, and `&&`, `||` and `;` bind alike.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, Default)]
pub struct Word {
    pub text: String,
    pub is_glob: bool,
}

pub struct Redirect {
    pub descriptor: Option<u32>,
    pub operator: &'static str,
    pub target: Word,
}

#[derive(Default)]
pub struct Simple {
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

/// Pipelines, each after the operator that joins it to those before. The first has `;`.
pub type List = Vec<(&'static str, Vec<Simple>)>;

enum Token {
    Word(Word),
    Operator(Option<u32>, &'static str),
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    /// Whether `"\$"` is a dollar, as it is since lit 22.
    escapes_dollar: bool,
}

fn is_space(letter: char) -> bool {
    letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter)
}

impl Lexer<'_> {
    fn operator(&mut self, first: char) -> Option<&'static str> {
        let second = *self.rest.peek().or(Some(&' ').filter(|_| first == ';'))?;
        let found = ["||", "&&", "&>", ">&", ">>", "<&", "<>", ";", "|", "&", ">", "<"]
            .into_iter()
            .find(|operator| operator.chars().zip([first, second]).all(|(own, given)| own == given))?;
        self.rest.next_if(|_| found.len() == 2);
        Some(found)
    }

    fn quoted(&mut self, quote: char, text: &mut String) -> Option<()> {
        loop {
            match self.rest.next()? {
                letter if letter == quote => return Some(()),
                '\\' if quote == '"' => match self.rest.next()? {
                    letter @ ('"' | '\\') => text.push(letter),
                    '$' if self.escapes_dollar => text.push('$'),
                    letter => text.extend(['\\', letter]),
                },
                letter => text.push(letter),
            }
        }
    }

    fn token(&mut self, first: char) -> Option<Token> {
        if "|&;<>".contains(first) {
            return Some(Token::Operator(None, self.operator(first)?));
        }
        let is_wild = |letter: char| letter == '*' || letter == '?';
        let (mut word, mut has_quoted_glob) = (Word::default(), false);
        word.is_glob = is_wild(first)
            && !self.rest.clone().take_while(|&it| !is_space(it)).any(|it| "|&<>'\";\\".contains(it));
        if first == '"' || first == '\'' {
            self.quoted(first, &mut word.text)?
        } else {
            word.text.push(first)
        }
        while let Some(&letter) = self.rest.peek().filter(|&&it| !is_space(it) && !"|&;".contains(it)) {
            let is_number = || !word.text.is_empty() && word.text.bytes().all(|byte| byte.is_ascii_digit());
            if matches!(letter, '<' | '>') && !is_number() {
                break;
            }
            self.rest.next();
            match letter {
                '<' | '>' => {
                    return Some(Token::Operator(word.text.parse().ok().or(Some(9)), self.operator(letter)?));
                }
                '"' | '\'' => {
                    let start = word.text.len();
                    self.quoted(letter, &mut word.text)?;
                    has_quoted_glob |= word.text[start..].contains(is_wild);
                }
                '\\' => word.text.push(self.rest.next()?),
                _ => {
                    word.is_glob |= is_wild(letter);
                    word.text.push(letter);
                }
            }
        }
        (!(word.is_glob && has_quoted_glob)).then_some(Token::Word(word))
    }

    /// The outer `None` is a mistake, and the inner one the end.
    fn next(&mut self) -> Option<Option<Token>> {
        self.rest.find(|&letter| !is_space(letter)).map_or(Some(None), |first| self.token(first).map(Some))
    }
}

/// lit does not say what is wrong with a line that it cannot parse.
pub fn parse(line: &str, escapes_dollar: bool) -> Option<List> {
    let mut lexer = Lexer { rest: line.chars().peekable(), escapes_dollar };
    let mut list: List = vec![(";", vec![Simple::default()])];
    while let Some(token) = lexer.next()? {
        let pipeline = &mut list.last_mut()?.1;
        let simple = pipeline.last_mut()?;
        match token {
            Token::Word(word) if !word.text.is_empty() || !simple.words.is_empty() => simple.words.push(word),
            _ if simple.words.is_empty() => return None,
            Token::Operator(_, "|") => pipeline.push(Simple::default()),
            Token::Operator(_, operator @ (";" | "&" | "&&" | "||")) => {
                list.push((operator, vec![Simple::default()]))
            }
            Token::Operator(descriptor, operator) => match lexer.next()?? {
                Token::Word(target) if !target.text.is_empty() => {
                    simple.redirects.push(Redirect { descriptor, operator, target })
                }
                _ => return None,
            },
            Token::Word(_) => return None,
        }
    }
    (!list.last()?.1.last()?.words.is_empty()).then_some(list)
}
