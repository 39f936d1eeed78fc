//! A kernel's ELF file: what to load, and from an address to a function and a source line.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::gimli;
use anyhow::Result;
use object::read::elf::{ElfFile32, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use serde::{Deserialize, Serialize};

use crate::error::{refusal, refuse};

/// Where the sources of the stub and the support library appear to lie.
pub(crate) const RUNTIME_FOLDER: &str = "runtime/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Location {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    /// The text of that line.
    pub(crate) source: Option<String>,
    pub(crate) address: String,
}

impl Location {
    /// In the stub or the support library.
    pub(crate) fn is_runtime(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.starts_with(RUNTIME_FOLDER))
    }
}

/// As in `average at kernel.c:12`, or as much of that as is known.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(function) = &self.function {
            write!(f, "{function} at ")?;
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}"),
            _ => f.write_str(&self.address),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    pub(crate) name: String,
    pub(crate) address: u32,
    /// 0 for a plain label.
    pub(crate) size: u32,
}

pub(crate) struct Segment {
    pub(crate) physical: u32,
    pub(crate) addresses: Range<u32>,
    pub(crate) writable: bool,
    in_file: Range<usize>,
}

/// A range of code, its file, and its line.
type LineRow = (Range<u64>, Rc<SourceFile>, u32);

struct SourceFile {
    shown: String,
    /// Where to read it.
    path: String,
}

pub(crate) struct Executable {
    pub(crate) bytes: Vec<u8>,
    pub(crate) segments: Vec<Segment>,
    entry: u32,
    code: Vec<Range<u32>>,
    /// By address.
    symbols: Vec<Symbol>,
    /// The user's project, for a kernel that our own build did not make.
    project: Option<PathBuf>,
    lines: OnceCell<Vec<LineRow>>,
}

impl Executable {
    /// The error is a `Refusal` that says what the file is instead, to follow its name.
    pub(crate) fn parse(bytes: Vec<u8>) -> Result<Self> {
        match bytes.as_slice() {
            [] => refuse!("is empty"),
            [0x7F, b'E', b'L', b'F', 2, ..] => refuse!(
                "is a 64-bit ELF file, and the machine is a 32-bit PC. Build with -m32 and link with -m elf_i386"
            ),
            [0x7F, b'E', b'L', b'F', ..] => {}
            _ => refuse!("is not an ELF file, so it is no kernel image. For a CD image, use --iso"),
        }
        let elf = ElfFile32::<LittleEndian>::parse(bytes.as_slice())
            .map_err(|error| refusal!("is a damaged ELF file: {error}"))?;
        if elf.architecture() != Architecture::I386 || elf.kind() != ObjectKind::Executable {
            refuse!("is not a linked i386 executable. Link it with ld -m elf_i386, without -pie");
        }
        let loaded =
            elf.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == object::elf::PT_LOAD);
        let mut segments = Vec::new();
        for header in loaded.filter(|header| header.p_memsz(LittleEndian) > 0) {
            let (start, offset) = (header.p_vaddr(LittleEndian), header.p_offset(LittleEndian) as usize);
            let in_file = offset..offset + header.p_filesz(LittleEndian) as usize;
            if !in_file.is_empty() && in_file.end > bytes.len() {
                refuse!("is cut short: a segment lies beyond its end");
            }
            let addresses = start..start.saturating_add(header.p_memsz(LittleEndian));
            let writable = header.p_flags(LittleEndian).0 & object::elf::PF_W.0 != 0;
            segments.push(Segment { physical: header.p_paddr(LittleEndian), addresses, writable, in_file });
        }
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
        let code = code.map(|section| section.address() as u32..(section.address() + section.size()) as u32).collect();
        let named =
            elf.symbols().filter(|symbol| symbol.section_index().is_some() && symbol.kind() != SymbolKind::Section);
        let mut symbols: Vec<Symbol> = named
            .filter_map(|symbol| {
                Some(Symbol {
                    name: demangled(symbol.name().ok()?),
                    address: symbol.address() as u32,
                    size: symbol.size() as u32,
                })
            })
            .collect();
        symbols.sort_by_key(|symbol| (symbol.address, symbol.size));
        let entry = elf.entry() as u32;
        Ok(Self { bytes, segments, entry, code, symbols, project: None, lines: OnceCell::new() })
    }

    /// Source files then keep their folders, from `root`.
    pub(crate) fn in_project(self, root: &Path) -> Self {
        Self { project: Some(root.into()), ..self }
    }

    pub(crate) fn entry(&self) -> u32 {
        self.entry
    }

    /// Where a boot loader jumps, which for a higher-half kernel is not the address in the header.
    pub(crate) fn physical_entry(&self) -> u32 {
        let segment = self.segments.iter().find(|segment| segment.addresses.contains(&self.entry));
        segment.map_or(self.entry, |segment| (self.entry - segment.addresses.start).wrapping_add(segment.physical))
    }

    pub(crate) fn extent(&self) -> Range<u32> {
        let ranges = || self.segments.iter().map(|segment| &segment.addresses);
        ranges().map(|range| range.start).min().unwrap_or(0)..ranges().map(|range| range.end).max().unwrap_or(0)
    }

    pub(crate) fn contents(&self, segment: &Segment) -> &[u8] {
        self.bytes.get(segment.in_file.clone()).unwrap_or_default()
    }

    /// Until it has turned paging on, a higher-half kernel runs where it was loaded and not where it was linked.
    fn linked_address(&self, address: u32) -> u32 {
        let moved = |segment: &Segment| {
            let offset =
                address.checked_sub(segment.physical).filter(|&offset| (offset as usize) < segment.in_file.len());
            Some(segment.addresses.start.wrapping_add(offset?))
        };
        let is_linked = self.segments.iter().any(|segment| segment.addresses.contains(&address));
        self.segments.iter().filter(|_| !is_linked).find_map(moved).unwrap_or(address)
    }

    /// What the file puts at `address`, up to the end of its segment.
    pub(crate) fn bytes_at(&self, address: u32) -> &[u8] {
        let address = self.linked_address(address);
        let segment = self.segments.iter().find(|segment| segment.addresses.contains(&address));
        segment
            .and_then(|segment| self.contents(segment).get((address - segment.addresses.start) as usize..))
            .unwrap_or_default()
    }

    /// Without section headers, all that is loaded counts as code.
    pub(crate) fn is_code(&self, address: u32) -> bool {
        let address = self.linked_address(address);
        self.code.iter().any(|range| range.contains(&address))
            || (self.code.is_empty() && self.extent().contains(&address))
    }

    pub(crate) fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// A function's static variable, which gcc calls `name.1`, is found by its plain name.
    pub(crate) fn symbol(&self, name: &str) -> Option<&Symbol> {
        let find = |matches: &dyn Fn(&str) -> bool| self.symbols.iter().find(|symbol| matches(&symbol.name));
        find(&|known| known == name).or_else(|| find(&|known| known.split('.').next() == Some(name)))
    }

    /// The function or variable that holds `address`; in code, else the nearest label before it.
    pub(crate) fn symbol_at(&self, address: u32) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let sized =
            before.iter().rev().find(|symbol| symbol.size > 0).filter(|symbol| address - symbol.address < symbol.size);
        sized.or(before
            .last()
            .filter(|symbol| symbol.size == 0 && self.is_code(address) && self.is_code(symbol.address)))
    }

    /// `read` gives the text of a source file, by its path.
    pub(crate) fn locate(&self, address: u32, read: &dyn Fn(&str) -> Option<String>) -> Location {
        let lines = self.lines.get_or_init(|| line_table(&self.bytes, self.project.as_deref()).unwrap_or_default());
        let linked = self.linked_address(address);
        let row = lines.iter().find(|(range, ..)| range.contains(&linked.into()));
        let source = row.and_then(|(_, file, line)| {
            Some(crate::text::one_line(read(&file.path)?.lines().nth(line.checked_sub(1)? as usize)?, 160))
        });
        Location {
            function: self.symbol_at(linked).filter(|_| self.is_code(address)).map(|symbol| symbol.name.clone()),
            file: row.map(|(_, file, _)| file.shown.clone()),
            line: row.map(|&(.., line)| line),
            source,
            address: format!("{address:#010x}"),
        }
    }
}

/// The file's own name, with `runtime/` before it if it is one of ours.
pub(crate) fn short_name(path: &str) -> &str {
    let relative = path.trim_start_matches("./");
    if relative.starts_with(RUNTIME_FOLDER) { relative } else { path.rsplit('/').next().unwrap_or(path) }
}

/// Without hashes and parameter lists, as people write the name.
fn demangled(name: &str) -> String {
    let cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
    };
    match rustc_demangle::try_demangle(name) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) => name.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| name.into()),
    }
}

impl SourceFile {
    /// A project may have been built in another place, such as a container. A file that is not in it is shown from
    /// the folder in which the compiler ran.
    fn new(path: &str, project: Option<&Path>, build_folders: &[PathBuf]) -> Self {
        let Some(root) = project else { return Self { shown: short_name(path).into(), path: path.into() } };
        let mut plain = PathBuf::new();
        for part in Path::new(path).components() {
            if part != std::path::Component::ParentDir || !plain.pop() {
                plain.push(part);
            }
        }
        let moved = || {
            let tails = (1..plain.iter().count()).map(|skipped| plain.iter().skip(skipped).collect::<PathBuf>());
            tails.filter(|_| !plain.exists()).find(|tail| root.join(tail).is_file())
        };
        let inside = plain.strip_prefix(root).ok().map(Path::to_owned).or_else(moved);
        let from_build = || {
            build_folders
                .iter()
                .filter_map(|folder| plain.strip_prefix(folder).ok())
                .max_by_key(|rest| rest.iter().count())
        };
        let shown = inside.as_deref().or_else(from_build).unwrap_or(&plain);
        let path = root.join(inside.as_ref().unwrap_or(&plain));
        Self { shown: shown.strip_prefix(".").unwrap_or(shown).display().to_string(), path: path.display().to_string() }
    }
}

fn line_table(bytes: &[u8], project: Option<&Path>) -> Option<Vec<LineRow>> {
    let elf = ElfFile32::<LittleEndian>::parse(bytes).ok()?;
    let section = |id: gimli::SectionId| {
        let data = elf.section_by_name(id.name()).and_then(|section| section.data().ok()).unwrap_or_default();
        Ok::<_, gimli::Error>(gimli::EndianSlice::new(data, gimli::LittleEndian))
    };
    let dwarf = gimli::Dwarf::load(section).ok()?;
    let (mut units, mut build_folders) = (dwarf.units(), Vec::new());
    while let Some(header) = units.next().ok().flatten().filter(|_| project.is_some()) {
        let folder = dwarf.unit(header).ok().and_then(|unit| unit.comp_dir);
        build_folders.extend(folder.map(|folder| PathBuf::from(&*folder.to_string_lossy())));
    }
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;
    let (mut rows, mut files) = (Vec::new(), std::collections::HashMap::new());
    for (start, length, location) in context.find_location_range(1, u32::MAX.into()).ok()? {
        if let (Some(path), Some(line)) = (location.file, location.line) {
            let file = files.entry(path).or_insert_with(|| Rc::new(SourceFile::new(path, project, &build_folders)));
            rows.push((start..start + length, Rc::clone(file), line));
        }
    }
    Some(rows)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Multiboot {
    One,
    Two,
}

const MULTIBOOT_MAGIC: u32 = 0x1BAD_B002;
const MULTIBOOT2_MAGIC: u32 = 0xE852_50D6;

fn offsets_of(magic: u32, bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.windows(4).enumerate().filter(move |(_, window)| *window == magic.to_le_bytes()).map(|(offset, _)| offset)
}

/// Whether either Multiboot magic number occurs in `bytes`.
pub(crate) fn mentions_multiboot(bytes: &[u8]) -> bool {
    [MULTIBOOT_MAGIC, MULTIBOOT2_MAGIC].into_iter().any(|magic| offsets_of(magic, bytes).next().is_some())
}

/// The header that GRUB would find in a kernel's file, or why it finds none.
pub(crate) fn multiboot_header(file: &[u8]) -> Result<Multiboot, String> {
    let mut problem = "there is no Multiboot header (the magic number 0x1BADB002, flags, and a checksum that makes the three add up to 0)".to_owned();
    for (version, magic, words, alignment, reach) in
        [(Multiboot::One, MULTIBOOT_MAGIC, 3, 4, 8 << 10), (Multiboot::Two, MULTIBOOT2_MAGIC, 4, 8, 32 << 10)]
    {
        for offset in offsets_of(magic, file) {
            let sum = file[offset..]
                .as_chunks()
                .0
                .iter()
                .take(words)
                .fold(0_u32, |sum, word| sum.wrapping_add(u32::from_le_bytes(*word)));
            problem = if sum != 0 {
                "the Multiboot header's checksum is wrong: it must be -(magic + flags)".into()
            } else if offset + 4 * words > reach {
                format!(
                    "the Multiboot header lies {offset} bytes into the file, beyond the first {reach}; put its section first in the linker script, and make it allocated (\"a\")"
                )
            } else if offset % alignment != 0 {
                format!("the Multiboot header is not aligned to {alignment} bytes")
            } else {
                return Ok(version);
            };
        }
    }
    Err(problem)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn with_header(offset: usize, checksum: u32) -> Vec<u8> {
        [vec![0; offset], [MULTIBOOT_MAGIC, 3, checksum].map(u32::to_le_bytes).concat()].concat()
    }

    #[test]
    fn a_bad_multiboot_header_is_told_from_a_missing_one() {
        let right = (MULTIBOOT_MAGIC + 3).wrapping_neg();
        assert_eq!(multiboot_header(&with_header(4096, right)), Ok(Multiboot::One));
        for (file, problem) in [
            (vec![0; 64], "no Multiboot"),
            (with_header(0, 1), "checksum is wrong"),
            (with_header(9000, right), "9000 bytes"),
            (with_header(2, right), "aligned"),
        ] {
            assert!(multiboot_header(&file).unwrap_err().contains(problem), "{problem}");
        }
    }

    #[test]
    fn cpp_and_rust_names_read_as_they_were_written() {
        let names = ["_ZN6Screen3putEc", "_ZL4tickv", "_ZN2os3vga5print17h0123456789abcdefE", "_RNvC2os5kmain", "i"];
        assert_eq!(names.map(demangled), ["Screen::put", "tick", "os::vga::print", "os::kmain", "i"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_bytes_after_an_elf_identity_are_refused_or_loadable(rest: Vec<u8>) {
            let start = b"\x7FELF\x01\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x03\0";
            match Executable::parse([start.as_slice(), &rest].concat()) {
                Ok(executable) => prop_assert!(executable.locate(0, &|_| None).line.is_none()),
                Err(error) => prop_assert!(error.to_string().starts_with("is ")),
            }
        }
    }
}
