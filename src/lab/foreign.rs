//! Images that were built elsewhere: says what a file is if it cannot boot, and finds the kernel in an ISO.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::error::{refusal, refuse};
use crate::symbols::{self, Executable};

const SECTOR: u64 = 2048;
/// A hobby kernel with all its debug information.
const MAX_KERNEL_BYTES: u64 = 24 << 20;
/// How much of an ISO is searched for a kernel.
const MAX_SEARCHED_SECTORS: u64 = 64 << 10;

pub(crate) enum ForeignImage {
    Kernel(Executable),
    Iso(PathBuf, Option<Executable>),
}

impl ForeignImage {
    /// With both, `kernel` gives the symbols of what `iso` boots.
    pub(crate) fn open(kernel: Option<&Path>, iso: Option<&Path>) -> Result<Option<Self>> {
        let named = |path: &Path, error: anyhow::Error| refusal!("{} {error}.", path.display());
        let kernel = kernel.map(|path| read_kernel(path).map_err(|error| named(path, error))).transpose()?;
        let Some(iso) = iso else { return Ok(kernel.map(Self::Kernel)) };
        let inside = examine_iso(iso).map_err(|error| named(iso, error))?;
        Ok(Some(Self::Iso(iso.canonicalize()?, kernel.or(inside))))
    }
}

fn open(path: &Path) -> Result<File> {
    match path.metadata() {
        Err(error) => refuse!("cannot be read: {error}"),
        Ok(found) if !found.is_file() => refuse!("is not a file"),
        Ok(found) if found.len() == 0 => refuse!("is empty; build it again"),
        Ok(_) => File::open(path).map_err(|error| refusal!("cannot be read: {error}")),
    }
}

fn read_kernel(path: &Path) -> Result<Executable> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_KERNEL_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_KERNEL_BYTES {
        refuse!("is larger than {} MB; strip it, or put it on an ISO", MAX_KERNEL_BYTES >> 20);
    }
    Executable::parse(bytes)
}

fn examine_iso(path: &Path) -> Result<Option<Executable>> {
    let file = open(path)?;
    let sector = |number: u64| {
        let mut bytes = [0; SECTOR as usize];
        file.read_exact_at(&mut bytes, number * SECTOR).ok().map(|()| bytes)
    };
    let number_at = |bytes: &[u8], at: usize| {
        u64::from(u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]))
    };
    let Some(volume) = sector(16).filter(|volume| &volume[1..6] == b"CD001") else {
        refuse!("is not an ISO image. Make one with grub-mkrescue, or give an ELF kernel with --kernel");
    };
    let sectors = file.metadata()?.len() / SECTOR;
    let catalog =
        sector(17).filter(|record| record[7..].starts_with(b"EL TORITO")).map(|record| number_at(&record, 71));
    let Some(catalog) = catalog else {
        refuse!("is an ISO with no boot record. grub-mkrescue needs the package grub-pc-bin to write one")
    };
    // xorriso counts up to 300 KB of padding that may be missing without harm.
    let Some(catalog) = sector(catalog).filter(|_| sectors + 150 >= number_at(&volume, 80)) else {
        refuse!("is cut short; copy or build it again")
    };
    const BIOS: u8 = 0;
    let has_bios_section = catalog.chunks(32).skip(2).any(|entry| matches!(entry[0], 0x90 | 0x91) && entry[1] == BIOS);
    if catalog[1] != BIOS && !has_bios_section {
        refuse!(
            "boots only through UEFI, as 64-bit-only images do, and the machine is a 32-bit PC with a BIOS. grub-mkrescue needs the package grub-pc-bin for that"
        );
    }
    // Files start on sector boundaries, so no directory has to be read.
    let mut has_64_bit_kernel = false;
    for number in 0..sectors.min(MAX_SEARCHED_SECTORS) {
        const EXECUTABLE: u8 = 2;
        let Some(start) = sector(number).filter(|start| start.starts_with(b"\x7FELF") && start[16] == EXECUTABLE)
        else {
            continue;
        };
        // The section headers end the file.
        let length = if start[4] == 1 { number_at(&start, 32) + 40 * (number_at(&start, 48) & 0xFFFF) } else { 0 };
        let mut bytes = vec![0; length.clamp(32 << 10, MAX_KERNEL_BYTES) as usize];
        file.read_at(&mut bytes, number * SECTOR)?;
        if symbols::multiboot_header(&bytes).is_ok() {
            has_64_bit_kernel |= start[4] == 2;
            if let Ok(kernel) = Executable::parse(bytes) {
                return Ok(Some(kernel));
            }
        }
    }
    if has_64_bit_kernel {
        refuse!("holds only a 64-bit kernel, and the machine is a 32-bit PC");
    }
    Ok(None)
}
