//! Where a tool has crashed, if its stack dump has no name for that.
//!
//! A signature is made of names, so two crashes in the hidden functions of one pass have the same.

/// A dump this long is that of a stack overflow, which strikes anywhere.
const OVERFLOW_FRAMES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Site {
    /// The file name of the program or the library.
    module: String,
    /// The last three hexadecimal digits of the address, which do not depend on where the module is loaded.
    offset: String,
}

/// One line of a stack dump.
struct Frame {
    site: Site,
    has_name: bool,
}

impl Frame {
    fn parse(line: &str) -> Option<Self> {
        let with_symbols =
            re!(r"^ *#\d+ 0x\w+(?<offset>\w{3}) (?<name>.*?)(?:\((?<module>[^()]*)\+0x\w+\))?$");
        let without = re!(r"^\d+ +(?<module>\S+) +0x\w+(?<offset>\w{3})(?<name>.*)$");
        let found = with_symbols.captures(line).or_else(|| without.captures(line))?;
        // A frame with debug information has a source file in the place of its module.
        let path = found.name("module").map_or("", |module| module.as_str());
        let module = crate::invocation::file_name(path).to_owned();
        let site = Site { module, offset: found["offset"].to_owned() };
        Some(Self { site, has_name: !found["name"].trim().is_empty() })
    }

    fn is_in_libc(&self) -> bool {
        re!(r"^lib(?:c|pthread)[.-]").is_match(&self.site.module)
    }
}

impl Site {
    /// The first frame after the signal handler's and the C library's, unless it has a name.
    pub fn in_dump(stderr: &str) -> Option<Self> {
        let frames: Vec<Frame> = stderr.lines().filter_map(Frame::parse).collect();
        if frames.len() >= OVERFLOW_FRAMES {
            return None;
        }
        let mut after_the_handler = frames.into_iter().skip_while(|frame| !frame.is_in_libc());
        let frame = after_the_handler.find(|frame| !frame.is_in_libc())?;
        if frame.has_name { None } else { Some(frame.site) }
    }

    /// Sites in two modules cannot be compared, as when clang and opt each have their own copy of a pass.
    pub fn differs_from(&self, other: &Self) -> bool {
        self.module == other.module && self.offset != other.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_the_same_with_symbols_and_without() {
        let with_symbols = " #0 0x00007f38c16b8786 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) (/l/libLLVM.so+0x4eb8786)\n \
            #1 0x00007f38c16b94f4 (/l/libLLVM.so+0x4eb94f4)\n \
            #2 0x00007f38bc65b050 (/l/libc.so.6+0x3c050)\n \
            #3 0x00007f38bc65b777 __memmove_avx ./string/memmove.S:317:0\n \
            #4 0x00007f38ba847423 (./plugin.so+0x2423)\n";
        let without = "0  libLLVM.so 0x00007f6e740b8786 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) + 54\n\
            1  libLLVM.so 0x00007f6e740b94f4\n\
            2  libc.so.6  0x00007f6e6f05b050\n\
            3  plugin.so  0x00007f6e6ec74423\n";
        let site = Site { module: "plugin.so".to_owned(), offset: "423".to_owned() };
        assert_eq!(Site::in_dump(without), Some(site.clone()));
        assert_eq!(Site::in_dump(&with_symbols.replace("#3 0x", "")), Some(site));

        assert_eq!(Site::in_dump(with_symbols), None);
        assert_eq!(Site::in_dump(&without.replace("423", "423 fold() + 7")), None);
        assert_eq!(Site::in_dump(&without.repeat(64)), None);
    }
}
