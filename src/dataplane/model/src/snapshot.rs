//! The one immutable file that `control` compiles and workers map.
//!
//! | bytes | holds |
//! |---|---|
//! | 8 | `MGYSNAP` and the format's version |
//! | 8 | the revision |
//! | 8 | the number of sections |
//! | 16 for each section | its offset and its length |
//! | the rest | each [`Section`], then each table, on 64-byte boundaries so that tables can be used in place |
//!
//! Numbers are little-endian.

use std::fmt;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Config;

const MAGIC: &[u8; 8] = b"MGYSNAP\x02";
const REVISION_AT: usize = 8;
const COUNT_AT: usize = 16;
const DIRECTORY_AT: usize = 24;
const ENTRY_BYTES: usize = 16;
const ALIGNMENT: usize = 64;

#[derive(Clone, Copy)]
enum Section {
    Config,
    Certificates,
    Secrets,
    Reports,
    Labels,
}

const SECTIONS: usize = 5;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("the snapshot is damaged, or in another format")]
    Damaged,
    #[error("the configuration cannot be stored: {0}")]
    Encoding(#[from] postcard::Error),
}

#[derive(Default, PartialEq)]
pub struct Snapshot<'a> {
    /// Counts the configurations applied since the daemon started, from 1.
    pub revision: u64,
    pub config: Config,
    /// The trust anchors for origins, as DER, like the next two.
    pub roots: Vec<&'a [u8]>,
    pub distrusted: Vec<&'a [u8]>,
    pub intermediates: Vec<&'a [u8]>,
    /// In the order of `config.inbound`.
    pub inbound: Vec<InboundKey>,
    /// In the order of `config.virtual_servers`. Empty for one that is switched off.
    pub virtual_servers: Vec<ServerKeys>,
    /// Each pool's `tls_ca` as DER, in the order of `config.pools`. Where it is empty, `roots` apply.
    pub pool_roots: Vec<Vec<Vec<u8>>>,
    /// The value of `Proxy-Authorization` for the parent proxy.
    pub parent_authorization: Option<Zeroizing<String>>,
    pub lists: Vec<ListStatus>,
    pub tables: Vec<(TableLabel, &'a [u8])>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InboundKey {
    /// DER, the leaf first.
    pub chain: Vec<Vec<u8>>,
    /// PKCS#8 DER.
    pub key: Zeroizing<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerKeys {
    /// In the order of its `certificates`.
    pub certificates: Vec<InboundKey>,
    /// Its `client_ca`, as DER.
    pub client_roots: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListStatus {
    pub name: String,
    /// A JSON object: `name`, `format`, `entries`, `unusable`, `problems` and `warnings`.
    pub report: String,
}

/// What a compiled table of patterns was made from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TableLabel {
    /// A `--bypass-list` file, by its path.
    Flag(String),
    /// The file, download or starter text of the list with this name.
    List(String),
    /// The `entries` of the list with this name.
    Entries(String),
    /// The `names` of the rule at this position.
    RuleNames(usize),
    ParentExceptions,
}

impl<'a> Snapshot<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Snapshot<'a>, SnapshotError> {
        let read = || {
            file.starts_with(MAGIC).then_some(())?;
            let (roots, distrusted, intermediates, pool_roots) = decode(file, Section::Certificates)?;
            let (inbound, virtual_servers, parent_authorization) = decode(file, Section::Secrets)?;
            let lists = decode(file, Section::Reports)?;
            let labels: Vec<TableLabel> = decode(file, Section::Labels)?;
            (number(file, COUNT_AT)? == (SECTIONS + labels.len()) as u64).then_some(())?;
            let tables = labels.into_iter().zip(SECTIONS..).map(|(label, at)| Some((label, section(file, at)?)));
            Some(Snapshot {
                revision: number(file, REVISION_AT)?,
                config: decode(file, Section::Config)?,
                roots,
                distrusted,
                intermediates,
                inbound,
                virtual_servers,
                pool_roots,
                parent_authorization,
                lists,
                tables: tables.collect::<Option<_>>()?,
            })
        };
        read().ok_or(SnapshotError::Damaged)
    }

    /// The result holds the secrets, so the caller wipes it.
    pub fn emit(&self) -> Result<Vec<u8>, SnapshotError> {
        let labels: Vec<_> = self.tables.iter().map(|(label, _)| label).collect();
        let encoded: [_; SECTIONS] = [
            encode(&self.config)?,
            encode(&(&self.roots, &self.distrusted, &self.intermediates, &self.pool_roots))?,
            encode(&(&self.inbound, &self.virtual_servers, &self.parent_authorization))?,
            encode(&self.lists)?,
            encode(&labels)?,
        ];
        let tables = self.tables.iter().map(|(_, table)| *table);
        let sections: Vec<&[u8]> = encoded.iter().map(|section| section.as_slice()).chain(tables).collect();
        let mut file = [*MAGIC, self.revision.to_le_bytes(), (sections.len() as u64).to_le_bytes()].concat();
        let mut offset = DIRECTORY_AT + sections.len() * ENTRY_BYTES;
        for section in &sections {
            offset = offset.next_multiple_of(ALIGNMENT);
            file.extend((offset as u64).to_le_bytes());
            file.extend((section.len() as u64).to_le_bytes());
            offset += section.len();
        }
        file.reserve_exact(offset - file.len());
        for section in &sections {
            file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
            file.extend_from_slice(section);
        }
        Ok(file)
    }
}

impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Snapshot").field("revision", &self.revision).finish_non_exhaustive()
    }
}

impl fmt::Debug for InboundKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("InboundKey").field("certificates", &self.chain.len()).finish_non_exhaustive()
    }
}

/// Sized first, because a buffer that grows leaves copies behind that nothing wipes.
fn encode(value: &impl Serialize) -> postcard::Result<Zeroizing<Vec<u8>>> {
    let size = postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())?;
    let mut bytes = Zeroizing::new(vec![0; size]);
    postcard::to_slice(value, &mut bytes)?;
    Ok(bytes)
}

fn decode<'a, T: Deserialize<'a>>(file: &'a [u8], which: Section) -> Option<T> {
    postcard::from_bytes(section(file, which as usize)?).ok()
}

fn number(file: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*file.get(at..)?.first_chunk()?))
}

fn section(file: &[u8], position: usize) -> Option<&[u8]> {
    let entry = DIRECTORY_AT + position * ENTRY_BYTES;
    let offset = usize::try_from(number(file, entry)?).ok()?;
    let length = usize::try_from(number(file, entry + 8)?).ok()?;
    file.get(offset..)?.get(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Snapshot<'static> {
        Snapshot {
            revision: 7,
            config: Config { node: Some("edge-1".into()), ..Config::default() },
            roots: vec![b"first root", &[0xff; 300]],
            distrusted: vec![b"distrusted"],
            intermediates: vec![b"intermediate"],
            inbound: vec![InboundKey { chain: vec![b"leaf".to_vec()], key: b"key".to_vec().into() }],
            virtual_servers: vec![ServerKeys { certificates: Vec::new(), client_roots: vec![b"staff".to_vec()] }],
            pool_roots: vec![Vec::new(), vec![b"backends".to_vec()]],
            parent_authorization: Some("Basic eDp5".to_owned().into()),
            lists: vec![ListStatus { name: "banks".into(), report: "{}".into() }],
            tables: vec![(TableLabel::List("banks".into()), &[1; 70]), (TableLabel::ParentExceptions, b"table")],
        }
    }

    #[test]
    fn reads_back_what_was_written() {
        assert_eq!(Snapshot::parse(&sample().emit().unwrap()), Ok(sample()));
    }

    #[test]
    fn refuses_every_truncation() {
        let file = sample().emit().unwrap();
        for length in 0..file.len() {
            assert_eq!(Snapshot::parse(&file[..length]), Err(SnapshotError::Damaged), "{length} bytes");
        }
    }

    #[test]
    fn refuses_another_version_and_wild_offsets() {
        for at in [MAGIC.len() - 1, COUNT_AT, DIRECTORY_AT + 7, DIRECTORY_AT + 15] {
            let mut file = sample().emit().unwrap();
            file[at] = 0xff;
            assert_eq!(Snapshot::parse(&file), Err(SnapshotError::Damaged), "byte {at}");
        }
    }
}
