//! Links libraries as llvm-link and clang do, and finds where the modules disagree.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::files::Input;
use crate::ir::{Kind, Module};
use crate::report::{Problem, Severity};
use crate::toolchain::Toolchain;
use crate::{Error, Result};

const FEATURES: &str = r#""target-features"=""#;

/// In a path, `{gpu}` stands for a name such as `gfx90a`, and `{isa}` for `90a`.
#[derive(Clone, Default, PartialEq)]
pub struct Libraries {
    /// All of each is linked, as by llvm-link.
    pub whole: Vec<PathBuf>,
    /// As by clang's `-mlink-builtin-bitcode`: in turn, only what is needed, and for the kernel's processor.
    pub builtin: Vec<PathBuf>,
}

impl Libraries {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.whole.iter().chain(&self.builtin)
    }

    /// A path that depends on the GPU is resolved, since many are often links to one file.
    pub(crate) fn for_gpu(&self, gpu: &str) -> Self {
        let fill = |path: &PathBuf| {
            let isa = gpu.trim_start_matches("gfx");
            let filled =
                path.to_str().map(|text| PathBuf::from(text.replace("{gpu}", gpu).replace("{isa}", isa)));
            filled.filter(|filled| filled != path).map_or(path.clone(), |it| it.canonicalize().unwrap_or(it))
        };
        Self {
            whole: self.whole.iter().map(fill).collect(),
            builtin: self.builtin.iter().map(fill).collect(),
        }
    }
}

fn name(path: &Path) -> std::path::Display<'_> {
    Path::new(path.file_name().unwrap_or_default()).display()
}

/// The vendor and the spelling do not matter. A family suits its members, and a bare name suits all.
fn are_compatible(one: &str, other: &str) -> bool {
    let [(one_sub, one_system), (other_sub, other_system)] = [one, other].map(|triple| {
        let mut parts = triple.split('-');
        let sub = parts.next().and_then(|it| it.strip_prefix("amdgpu")).unwrap_or_default();
        (sub, parts.nth(1).unwrap_or_default().replace("unknown", ""))
    });
    one_system == other_system && (one_sub.starts_with(other_sub) || other_sub.starts_with(one_sub))
}

fn disagreements(path: &Path, main: &Module, library: &Path, theirs: &Module) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut differs = |severity, rule, what: &str, values: [String; 2], remedy: &str| {
        let details = [path, library]
            .into_iter()
            .zip(values)
            .map(|(path, value)| format!("{}: {value}", path.display()));
        let headline = format!("{} has another {what}", name(library));
        problems.push(Problem::new(severity, rule, path, headline, remedy).with(details));
    };
    if !main.triple.is_empty() && !theirs.triple.is_empty() && !are_compatible(&main.triple, &theirs.triple) {
        let remedy = "Link the library that was built for the module's system and GPU.";
        differs(Severity::Warning, "triple", "triple", [main, theirs].map(|it| it.triple.clone()), remedy);
    }
    // Reading a module that states no layout gives it a few parts, but no size for pointers to LDS.
    if [main, theirs].iter().all(|module| module.layout.contains("p3:")) {
        // Reading an older module adds the newer parts, but not always in their places.
        let [ours, others] =
            [main, theirs].map(|it| it.layout.split('-').collect::<std::collections::BTreeSet<_>>());
        let own = |one: &std::collections::BTreeSet<&str>, other| {
            one.difference(other).copied().collect::<Vec<_>>().join("-")
        };
        if ours != others {
            let values = [own(&ours, &others), own(&others, &ours)]
                .map(|it| format!("the parts that differ are `{it}`"));
            differs(
                Severity::Warning,
                "data-layout",
                "data layout",
                values,
                "Build both with the same LLVM.",
            );
        }
    }
    problems
}

impl Toolchain {
    /// A module that a newer LLVM wrote is a finding, even if it cannot be read.
    pub(crate) fn inspect(
        &self,
        input: &Input,
        bodies: bool,
        problems: &mut Vec<Problem>,
    ) -> Result<Option<Module>> {
        let read = self.disassemble(input, bodies)?;
        let Some(version) = &input.newer else { return read.map(Some) };
        let headline = "a newer LLVM wrote it than the one that reads it".to_owned();
        let remedy = "Build it with the toolchain's own LLVM, or with an older one.";
        let problem =
            Problem::new(Severity::error_if(read.is_err()), "newer-producer", &input.path, headline, remedy);
        let outcome =
            if read.is_ok() { "may misread it" } else { "cannot read it, so nothing more was checked" };
        problems.push(problem.with([format!("LLVM {version} wrote it; LLVM {} {outcome}", self.version)]));
        Ok(read.ok())
    }

    /// `None` if a library is too new to be read.
    pub(crate) fn link(
        &self,
        main: &Input,
        module: &Module,
        libraries: &Libraries,
        problems: &mut Vec<Problem>,
    ) -> Result<Option<Module>> {
        let folder = tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
        let (mut files, mut version) = (Vec::new(), module.code_object_version.map(|it| (it, &main.path)));
        for (path, number) in libraries.paths().zip(0..) {
            let mut input = self.open(path)?;
            let Some(theirs) = self.inspect(&input, false, problems)? else { return Ok(None) };
            problems.extend(disagreements(&main.path, module, path, &theirs));
            if let Some(own) = theirs.code_object_version {
                let (wanted, source) = *version.get_or_insert((own, path));
                if own != wanted {
                    let headline =
                        format!("{} is for another code object version, so it does not link", name(path));
                    let remedy = format!(
                        "Compile with -mcode-object-version={}, or build the library with =none.",
                        own / 100
                    );
                    let details =
                        [(source, wanted), (path, own)].map(|(path, it)| format!("{}: {it}", path.display()));
                    problems.push(
                        Problem::new(Severity::Error, "code-object-version", &main.path, headline, remedy)
                            .with(details),
                    );
                    // Linking goes on, so that one run shows all that is wrong.
                    input.bitcode =
                        self.disassemble(&input, true)??.with_code_object_version(wanted).into_bytes();
                }
            }
            let file = folder.path().join(format!("{number}-{}", name(path)));
            std::fs::write(&file, &input.bitcode).map_err(|error| Error::file(&file, error))?;
            files.push(file.into_os_string());
        }
        let link = |input: &[u8], options: &[&str], files: &[OsString]| {
            let options = ["-S", "--suppress-warnings", "-"].iter().chain(options).map(OsString::from);
            let linked =
                self.attempt("llvm-link", &options.chain(files.iter().cloned()).collect::<Vec<_>>(), input)?;
            let linked = linked.map_err(|error| {
                Error::file(&main.path, format!("its libraries cannot be linked\n{error}"))
            })?;
            Ok::<_, Error>(Module::parse(crate::toolchain::lossy(linked.stdout)))
        };
        let (whole, builtin) = files.split_at(libraries.whole.len());
        let own = link(&main.bitcode, &[], whole)?;
        if builtin.is_empty() {
            return Ok(Some(own));
        }
        let all = link(own.text.as_bytes(), &["--only-needed", "--internalize"], builtin)?;
        // clang gives these the processor that it compiles for, and adds its own features to theirs. Of those only
        // the wave size can differ from the processor's.
        let is_wide = module.kernels().any(|kernel| module.attributes(kernel).target.waves() == [64]);
        let edit = |attributes: &str| {
            let left = re!(r#" ?"target-cpu"="[^"]*""#).replace_all(attributes, "");
            match left.split_once(FEATURES) {
                _ if !is_wide || left.contains("wavefrontsize") => left.into_owned(),
                Some((before, rest)) => format!("{before}{FEATURES}+wavefrontsize64,{rest}"),
                None => format!("{left} {FEATURES}+wavefrontsize64\""),
            }
        };
        let is_own =
            |name: &str| own.find(name).is_some_and(|symbol| own.symbols[symbol].kind == Kind::Function);
        let added = all.all(Kind::Function).filter(|&function| !is_own(&all.symbols[function].name));
        Ok(Some(Module::parse(all.with_attributes(added, edit))))
    }
}
