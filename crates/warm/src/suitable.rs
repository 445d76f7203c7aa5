//! Decides which programs may be started once and forked. One whose fork could differ from a fresh process may not.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::{FileHeader64, PT_INTERP, SHT_DYNSYM};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache};

const SANITIZERS: [&str; 8] =
    ["__asan_", "__hwasan_", "__msan_", "__tsan_", "__lsan_", "__ubsan_", "__sanitizer_", "__gcov_"];

/// Checks what the program's file shows. This comes before any start, since a program that ignored the shim would run.
pub fn inspect(path: &Path, shim: &[u8]) -> Result<(), &'static str> {
    let file = File::open(path).map_err(|_| "it cannot be read")?;
    if file.metadata().is_ok_and(|metadata| metadata.mode() & 0o6000 != 0) {
        return Err("it changes its user");
    }
    let data = &ReadCache::new(file);
    let look = || -> object::Result<_> {
        let header = FileHeader64::<Endianness>::parse(data)?;
        let own = FileHeader64::<Endianness>::parse(shim)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let symbols = sections.symbols(endian, data, SHT_DYNSYM)?;
        let names = sections.section(symbols.string_section()).and_then(|names| names.data(endian, data));
        let names =
            object::StringTable::new(names.unwrap_or_default(), 0, names.unwrap_or_default().len() as u64);
        let has_symbol = |wanted: &dyn Fn(&[u8]) -> bool| {
            symbols.iter().any(|symbol| symbol.name(endian, names).is_ok_and(wanted))
        };
        let section =
            |name: &str| sections.section_by_name(endian, name.as_bytes()).map(|(_, section)| section);
        let comment = section(".comment").map_or(Ok(&[][..]), |comment| comment.data(endian, data))?;
        let loader =
            header.program_headers(endian, data)?.iter().find(|part| part.p_type(endian) == PT_INTERP);
        Ok(if header.e_machine(endian) != own.e_machine(own.endian()?) {
            Err("it is for another processor")
        } else if loader.is_none() {
            Err("it is linked statically")
        } else if !has_symbol(&|name| name == b"__libc_start_main") {
            Err("it does not start through the C library")
        } else if section("__llvm_prf_cnts").is_some()
            || has_symbol(&|name| SANITIZERS.iter().any(|prefix| name.starts_with(prefix.as_bytes())))
        {
            Err("it is sanitized or instrumented")
        } else if section(".note.go.buildid").is_some() || memchr::memmem::find(comment, b"rustc").is_some() {
            Err("its runtime takes the arguments before main")
        } else {
            Ok(())
        })
    };
    look().unwrap_or(Err("it is not a 64-bit ELF program"))
}

/// The files that a paused process has loaded, as they were then.
#[derive(Default)]
pub struct Loaded {
    files: Vec<LoadedFile>,
}

struct LoadedFile {
    path: PathBuf,
    stamp: Option<Stamp>,
}

/// What changes when a file is written or replaced.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    Some(Stamp {
        inode: metadata.ino(),
        size: metadata.size(),
        changed_seconds: metadata.ctime(),
        changed_nanoseconds: metadata.ctime_nsec(),
    })
}

impl Loaded {
    /// `program` may be a link, which can come to point elsewhere.
    pub fn of(pid: u32, program: &Path) -> Result<Self, &'static str> {
        let maps =
            fs::read_to_string(format!("/proc/{pid}/maps")).map_err(|_| "its memory cannot be listed")?;
        let mut paths = vec![program.to_owned()];
        for line in maps.lines() {
            if line.split(' ').nth(1).is_some_and(|mode| mode.contains('w') && mode.ends_with('s')) {
                return Err("it shares memory before main");
            }
            if line.ends_with(" (deleted)") {
                return Err("it changed while it was loading");
            }
            if let Some(start) = line.find('/') {
                paths.push(PathBuf::from(&line[start..]));
            }
        }
        paths.dedup();
        Ok(Self { files: paths.into_iter().map(|path| LoadedFile { stamp: stamp(&path), path }).collect() })
    }

    pub fn is_unchanged(&self) -> bool {
        self.files.iter().all(|file| stamp(&file.path) == file.stamp)
    }
}
