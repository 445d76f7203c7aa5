//! A command as the user gave it or a log shows it, with the directory in which its paths hold.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result, refuse};

/// Programs that only run the rest of their command line.
const LAUNCHERS: [&str; 7] = ["env", "not", "ccache", "sccache", "distcc", "nice", "time"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Invocation {
    pub directory: PathBuf,
    /// Each is `NAME=VALUE`.
    pub variables: Vec<String>,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// The file that `<` names.
    pub stdin: Option<String>,
    /// The command whose output it reads.
    pub piped_from: Option<Box<Invocation>>,
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The words as a line for the shell.
pub(crate) fn quoted(words: &[impl AsRef<str>]) -> String {
    let quote = |word: &str| {
        if re!(r"^[\w@%+=:,./-]+$").is_match(word) {
            word.to_owned()
        } else {
            shlex::try_quote(word).unwrap_or_default().into_owned()
        }
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

pub(crate) fn set_variables(command: &mut Command, variables: &[String]) {
    command.envs(variables.iter().filter_map(|variable| variable.split_once('=')));
}

/// The directories of a list such as `LD_LIBRARY_PATH`, as they hold outside `directory`.
pub(crate) fn anchored_directories(list: &str, directory: &Path) -> String {
    let directories: Vec<String> =
        list.split(':').map(|entry| directory.join(entry).display().to_string()).collect();
    directories.join(":")
}

impl Invocation {
    fn new(directory: &Path, words: &[String]) -> Self {
        let mut invocation = Self { directory: directory.to_owned(), ..Self::default() };
        for word in words {
            if !invocation.words.is_empty() {
                invocation.words.push(word.clone());
            } else if let Some(list) = word.strip_prefix("LD_LIBRARY_PATH=") {
                invocation
                    .variables
                    .push(format!("LD_LIBRARY_PATH={}", anchored_directories(list, directory)));
            } else if re!(r"^[A-Za-z_]\w*=").is_match(word) {
                invocation.variables.push(word.clone());
            } else if !LAUNCHERS.contains(&file_name(word)) && word != "--crash" {
                invocation.words.push(word.clone());
            }
        }
        invocation
    }

    /// The command after `--`. A single word may be a whole command in quotes.
    pub fn given(words: &[String]) -> Result<Self> {
        let directory = std::env::current_dir()?;
        let mut commands = match words {
            [line] if line.contains(' ') && !Path::new(line).exists() => Self::all_in(line, &directory),
            _ => vec![Self::new(&directory, words)],
        };
        match commands.pop() {
            Some(only) if only.words.first().is_some_and(|word| word.starts_with('-')) => refuse(format!(
                "`{}` is no program; put a launcher with options, such as `env -u` or `nice -n`, before whobroke",
                only.program()
            )),
            Some(only) if commands.is_empty() && !only.words.is_empty() => Ok(only),
            _ => refuse("give one command after `--`, such as `llc big.ll -o big.s`"),
        }
    }

    /// The simple commands of a shell line. Nothing is expanded, and redirections of output are left out.
    pub fn all_in(line: &str, directory: &Path) -> Vec<Self> {
        let mut commands: Vec<Self> = Vec::new();
        let mut directory = directory.to_owned();
        let mut words = Vec::new();
        let mut stdin = None;
        let mut is_piped = false;
        let mut tokens = shlex::split(line).unwrap_or_default().into_iter().chain([";".to_owned()]);
        while let Some(token) = tokens.next() {
            if token == "<" {
                stdin = tokens.next();
            } else if let Some(file) = token.strip_prefix('<') {
                stdin = Some(file.to_owned());
            } else if re!(r"^[\d&]?>>?$").is_match(&token) {
                tokens.next();
            } else if ["|", "|&", "&&", "||", ";"].contains(&token.as_str()) {
                let mut command = Self::new(&directory, &std::mem::take(&mut words));
                command.stdin = stdin.take();
                if is_piped {
                    command.piped_from = commands.last().cloned().map(Box::new);
                }
                is_piped = token == "|" || token == "|&";
                match &command.words[..] {
                    [] => {}
                    [program, target] if program == "cd" => directory = directory.join(target),
                    _ => commands.push(command),
                }
            } else if !re!(r"^[\d&]?>").is_match(&token) {
                words.push(token);
            }
        }
        commands
    }

    pub fn program(&self) -> &str {
        &self.words[0]
    }

    pub fn arguments(&self) -> &[String] {
        &self.words[1..]
    }

    /// The arguments, with the words of each response file in the place of its `@FILE`.
    pub fn expanded_arguments(&self) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        for argument in self.arguments() {
            let Some(name) = argument.strip_prefix('@') else {
                arguments.push(argument.clone());
                continue;
            };
            let path = self.directory.join(name);
            let text = std::fs::read_to_string(&path).map_err(|error| Error::file(&path, error))?;
            let text = text.trim_start_matches('\u{feff}').replace('\r', " ");
            arguments.extend(shlex::split(&text).ok_or_else(|| Error::file(&path, "a quote is not closed"))?);
        }
        Ok(arguments)
    }

    /// A command for this program, in the invocation's directory and with its variables.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.directory);
        set_variables(&mut command, &self.variables);
        command
    }

    /// The argument with any path in it made absolute, so that it holds in another directory.
    pub fn anchored(&self, argument: &str) -> String {
        let parts = re!(r"(?s)^(-[^=]*=|@|)(.*)$").captures(argument).expect("it matches any text");
        let value = &parts[2];
        let path = self.directory.join(value);
        if value.contains(['/', '.']) && path.exists() {
            format!("{}{}", &parts[1], std::path::absolute(&path).unwrap_or(path).display())
        } else {
            argument.to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_line_is_cut_into_its_commands() {
        let line =
            "cd sub && env A=1 not --crash opt '-passes=function(gvn)' < 'a b.ll' 2>&1 | llc -O2 > out.s";
        let [opt, llc] = &Invocation::all_in(line, Path::new("/top"))[..] else { panic!() };
        assert_eq!(opt.words, ["opt", "-passes=function(gvn)"]);
        assert_eq!(opt.variables, ["A=1"]);
        assert_eq!(opt.stdin.as_deref(), Some("a b.ll"));
        assert_eq!(llc.words, ["llc", "-O2"]);
        assert_eq!(llc.directory, Path::new("/top/sub"));
        assert_eq!(llc.piped_from.as_deref(), Some(opt));
    }
}
