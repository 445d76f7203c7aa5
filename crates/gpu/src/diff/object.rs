//! What a code object says of its kernels and other symbols.

use std::collections::BTreeMap;

use object::read::elf::{ElfFile64, ElfSymbol64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use serde::Deserialize;

const NT_AMDGPU_METADATA: u32 = 32;
/// Where a kernel's descriptor has the distance to its code, which moves with every other function.
const ENTRY_OFFSET: std::ops::Range<usize> = 16..24;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u64,
    #[serde(rename = ".agpr_count")]
    pub agprs: u64,
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u64,
    #[serde(rename = ".vgpr_spill_count")]
    pub vgpr_spills: u64,
    #[serde(rename = ".sgpr_spill_count")]
    pub sgpr_spills: u64,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch: u64,
    #[serde(rename = ".group_segment_fixed_size")]
    pub lds: u64,
    #[serde(rename = ".wavefront_size")]
    pub wave: u64,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub workgroup: u64,
}

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<Metadata>,
    #[serde(rename = "amdhsa.target", default)]
    target: String,
}

/// A kernel, a function or a variable.
#[derive(Default)]
pub(super) struct Part {
    pub is_code: bool,
    pub address: u64,
    pub bytes: Vec<u8>,
    /// Its relocations, and for a kernel its descriptor.
    pub rest: String,
    pub metadata: Option<Metadata>,
    pub instructions: Vec<String>,
    pub occupancy: Option<u64>,
}

pub(super) struct CodeObject {
    /// As in `gfx90a:xnack+`, or empty.
    pub target: String,
    pub parts: BTreeMap<String, Part>,
}

type File<'a> = ElfFile64<'a, Endianness>;

fn part(file: &File, symbol: &ElfSymbol64<Endianness>) -> Option<Part> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let span = symbol.address()..symbol.address().checked_add(symbol.size())?;
    let bytes = section.data_range(span.start, symbol.size()).ok()?.unwrap_or_default().to_vec();
    let relocation = |(place, relocation): (u64, object::Relocation)| {
        let RelocationTarget::Symbol(target) = relocation.target() else { return None };
        let name = file.symbol_by_index(target).and_then(|target| target.name()).ok()?;
        Some(format!("{} {:?} {name} {}\n", place - span.start, relocation.flags(), relocation.addend()))
    };
    let relocations = section.relocations().filter(|(place, _)| span.contains(place)).filter_map(relocation);
    let rest = relocations.chain([symbol.size().to_string()]).collect();
    Some(Part {
        is_code: symbol.kind() == SymbolKind::Text,
        address: span.start,
        bytes,
        rest,
        ..Part::default()
    })
}

pub(super) fn is_for_amdgpu(start: &[u8]) -> bool {
    start.starts_with(crate::files::ELF) && start.get(18..20) == Some(&object::elf::EM_AMDGPU.to_le_bytes())
}

pub(super) fn read(bytes: &[u8]) -> Result<CodeObject, String> {
    let damaged = |error: object::Error| format!("the code object is damaged: {error}");
    if !is_for_amdgpu(bytes) {
        return Err("it is not an AMDGPU code object; to compile IR with two toolchains, give --llvm twice"
            .to_owned());
    }
    let file = File::parse(bytes).map_err(damaged)?;
    let mut object = CodeObject { target: String::new(), parts: BTreeMap::new() };
    let symbols = if file.symbols().next().is_some() { file.symbols() } else { file.dynamic_symbols() };
    for symbol in symbols.filter(|symbol| symbol.size() > 0 && symbol.is_definition()) {
        let name = symbol.name().map_err(damaged)?;
        let found = part(&file, &symbol).ok_or_else(|| format!("the code object is damaged at `{name}`"))?;
        // HIP names a marker after the compiler's command line.
        object.parts.extend((!name.starts_with("__hip_cuid_")).then(|| (name.to_owned(), found)));
    }
    for section in file.elf_section_table().iter() {
        let Some(mut notes) = section.notes(file.endian(), bytes).map_err(damaged)? else { continue };
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() != b"AMDGPU" || note.n_type(file.endian()) != NT_AMDGPU_METADATA {
                continue;
            }
            let note: Note = rmp_serde::from_slice(note.desc())
                .map_err(|error| format!("its metadata is damaged: {error}"))?;
            object.target =
                note.target.find("gfx").map(|at| note.target[at..].to_owned()).unwrap_or_default();
            for metadata in note.kernels {
                let mut descriptor = object.parts.remove(&metadata.symbol).unwrap_or_default().bytes;
                descriptor.get_mut(ENTRY_OFFSET).into_iter().for_each(|offset| offset.fill(0));
                let name = metadata.symbol.strip_suffix(".kd").unwrap_or(&metadata.symbol);
                let kernel = object
                    .parts
                    .get_mut(name)
                    .ok_or_else(|| format!("it has no symbol for the kernel `{name}`"))?;
                kernel.rest += &format!("{descriptor:?}");
                kernel.metadata = Some(metadata);
            }
        }
    }
    Ok(object)
}
