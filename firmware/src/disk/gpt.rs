//! A GUID partition table: where the slots are, and their attributes.

use std::fs::{File, OpenOptions};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{Code, Context, Result};
use crate::slot::Slot;

pub const CRC32: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
const SECTOR_SIZES: [u64; 2] = [512, 4096];
const TABLE_LIMIT: u64 = 1 << 20;

mod header {
    pub const SIZE: usize = 12;
    pub const CRC: usize = 16;
    pub const OWN_LBA: usize = 24;
    pub const OTHER_LBA: usize = 32;
    pub const FIRST_USABLE: usize = 40;
    pub const LAST_USABLE: usize = 48;
    pub const TABLE_LBA: usize = 72;
    pub const ENTRIES: usize = 80;
    pub const ENTRY_SIZE: usize = 84;
    pub const TABLE_CRC: usize = 88;
    pub const END: usize = 92;
}

mod entry {
    pub const FIRST_LBA: usize = 32;
    pub const LAST_LBA: usize = 40;
    pub const ATTRIBUTES: usize = 48;
    pub const NAME: usize = 56;
    pub const END: usize = 128;
}

/// One intact copy of the table: the primary, or else the backup. Both parts are whole sectors, as devices demand.
pub struct Gpt {
    path: PathBuf,
    header: Vec<u8>,
    table: Vec<u8>,
}

pub struct Entry {
    /// Counted from 1, as in device names.
    pub number: usize,
    pub offset: u64,
    pub size: u64,
    pub attributes: u64,
}

impl Gpt {
    pub fn read(path: &Path) -> Result<Self> {
        let mut disk = File::open(path).cannot("read", path)?;
        let size = disk.seek(SeekFrom::End(0)).cannot("measure", path)?;
        let primaries = SECTOR_SIZES.map(|sector| (sector, 1));
        let backups = SECTOR_SIZES.map(|sector| (sector, (size / sector).saturating_sub(1)));
        let (header, table) = (primaries.into_iter().chain(backups))
            .find_map(|(sector, lba)| read_copy(&disk, sector, lba))
            .ok_or_else(|| Code::Io.because(format!("{} has no intact GUID partition table", path.display())))?;
        Ok(Self { path: path.into(), header, table })
    }

    pub fn find(&self, slot: Slot) -> Result<Entry> {
        let label = slot.label();
        let fault = |fault| Code::Io.because(format!("the partition {label} of {} {fault}", self.path.display()));
        let mut named = self.entries().filter(|(_, bytes)| is_named(bytes, &label));
        let (Some((index, bytes)), None) = (named.next(), named.next()) else {
            return Err(fault("is missing, or there twice"));
        };
        let (first, last) = extent(bytes);
        let usable = u64_at(&self.header, header::FIRST_USABLE)..=u64_at(&self.header, header::LAST_USABLE);
        let mut others = self.entries().filter(|&(other, _)| other != index).map(|(_, bytes)| extent(bytes));
        let inside = first <= last && usable.contains(&first) && usable.contains(&last);
        if !inside || last >= u64::MAX / self.sector() || others.any(|(start, end)| start <= last && first <= end) {
            return Err(fault("overlaps another, or lies outside the disk"));
        }
        Ok(Entry {
            number: index + 1,
            offset: first * self.sector(),
            size: (last - first + 1) * self.sector(),
            attributes: u64_at(bytes, entry::ATTRIBUTES),
        })
    }

    /// Rewrites both copies. The one that was read goes last, so that one is intact at every moment.
    pub fn set_attributes(mut self, slot: Slot, attributes: u64) -> Result<()> {
        let at = (self.find(slot)?.number - 1) * self.entry_size() + entry::ATTRIBUTES;
        put(&mut self.table, at, attributes.to_le_bytes());
        let table_crc = CRC32.checksum(&self.table[..table_length(&self.header) as usize]);
        put(&mut self.header, header::TABLE_CRC, table_crc.to_le_bytes());

        let disk = OpenOptions::new().read(true).write(true).open(&self.path).cannot("write", &self.path)?;
        for mut header in [self.other_header(&disk), self.header.clone()] {
            let crc = header_crc(&header);
            put(&mut header, header::CRC, crc.to_le_bytes());
            let offset = |field| u64_at(&header, field).saturating_mul(self.sector());
            disk.write_all_at(&self.table, offset(header::TABLE_LBA))
                .and_then(|()| disk.write_all_at(&header, offset(header::OWN_LBA)))
                .and_then(|()| disk.sync_all())
                .cannot("write", &self.path)?;
        }
        Ok(())
    }

    fn other_header(&self, disk: &File) -> Vec<u8> {
        let (own, other) = (u64_at(&self.header, header::OWN_LBA), u64_at(&self.header, header::OTHER_LBA));
        let table_lba = match read_header(disk, self.sector(), other) {
            Some(header) => u64_at(&header, header::TABLE_LBA),
            None if other == 1 => 2,
            None => other.saturating_sub(self.table.len() as u64 / self.sector()),
        };
        let mut header = self.header.clone();
        for (field, lba) in [(header::OWN_LBA, other), (header::OTHER_LBA, own), (header::TABLE_LBA, table_lba)] {
            put(&mut header, field, lba.to_le_bytes());
        }
        header
    }

    /// Those in use, each with its index.
    fn entries(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let all = self.table[..table_length(&self.header) as usize].chunks_exact(self.entry_size());
        all.enumerate().filter(|(_, bytes)| !bytes.starts_with(&[0; 16]))
    }

    fn entry_size(&self) -> usize {
        u32_at(&self.header, header::ENTRY_SIZE) as usize
    }

    fn sector(&self) -> u64 {
        self.header.len() as u64
    }
}

fn read_copy(disk: &File, sector: u64, lba: u64) -> Option<(Vec<u8>, Vec<u8>)> {
    let header = read_header(disk, sector, lba)?;
    let length = table_length(&header);
    let mut table = vec![0; length.next_multiple_of(sector) as usize];
    disk.read_exact_at(&mut table, u64_at(&header, header::TABLE_LBA).checked_mul(sector)?).ok()?;
    (CRC32.checksum(&table[..length as usize]) == u32_at(&header, header::TABLE_CRC)).then_some((header, table))
}

fn read_header(disk: &File, sector: u64, lba: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; sector as usize];
    disk.read_exact_at(&mut bytes, lba.checked_mul(sector)?).ok()?;
    let intact = bytes.starts_with(b"EFI PART")
        && (header::END..=bytes.len()).contains(&(u32_at(&bytes, header::SIZE) as usize))
        && header_crc(&bytes) == u32_at(&bytes, header::CRC)
        && u64_at(&bytes, header::OWN_LBA) == lba
        && u32_at(&bytes, header::ENTRY_SIZE) as usize >= entry::END
        && table_length(&bytes) <= TABLE_LIMIT;
    intact.then_some(bytes)
}

fn header_crc(bytes: &[u8]) -> u32 {
    let mut covered = bytes[..u32_at(bytes, header::SIZE) as usize].to_vec();
    put(&mut covered, header::CRC, [0; 4]);
    CRC32.checksum(&covered)
}

fn table_length(bytes: &[u8]) -> u64 {
    u64::from(u32_at(bytes, header::ENTRIES)) * u64::from(u32_at(bytes, header::ENTRY_SIZE))
}

fn is_named(bytes: &[u8], label: &str) -> bool {
    let units = bytes[entry::NAME..entry::END].as_chunks().0.iter().copied().map(u16::from_le_bytes);
    units.take_while(|&unit| unit != 0).eq(label.encode_utf16())
}

fn extent(bytes: &[u8]) -> (u64, u64) {
    (u64_at(bytes, entry::FIRST_LBA), u64_at(bytes, entry::LAST_LBA))
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn put<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}
