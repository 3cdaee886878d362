//! Installing a bundle: check, write, read back, and only then arm.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use ring::digest::{self, SHA256};
use serde::Serialize;

use crate::bundle;
use crate::disk::{CHUNK, Partition};
use crate::error::{Code, Error, Result};
use crate::loader::Mark;
use crate::machine::Release;
use crate::manifest::{Kind, Manifest, unreadable};
use crate::records::{Record, Standing, now};
use crate::slot::Slot;
use crate::slots::Slots;
use crate::version::Version;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Writing,
    Checking,
    Arming,
}

#[derive(Clone, Copy, Serialize)]
pub struct Progress {
    pub phase: Phase,
    pub done: u64,
    pub total: u64,
}

#[derive(Serialize)]
pub struct Installed {
    pub slot: Slot,
    pub version: Version,
}

type Report<'a> = &'a mut dyn FnMut(Progress);

/// `bundle` is a file, or `-` for standard input.
pub fn install(mut slots: Slots, bundle: &Path, allow_downgrade: bool, report: Report) -> Result<Installed> {
    let (machine, slot) = (slots.machine, slots.idle);
    if slots.on_trial() {
        return Err(Code::OnTrial.because(format!(
            "slot {} is on trial, and slot {slot} is the way back: wait until it is confirmed, or reboot",
            slots.running
        )));
    }
    let mut input = open(bundle)?;
    let (manifest, _) = Manifest::read(&mut input, Kind::Bundle, &slots.trusted_keys()?)?;
    check_release(&manifest, &machine.release, allow_downgrade)?;
    let mut partition = machine.disk()?.open(slot)?;
    let (size, room) = (manifest.size, partition.size());
    if size > room {
        return Err(Code::TooLarge.because(format!("the image has {size} bytes, and slot {slot} holds {room}")));
    }
    let worth_keeping = slots.idle_mark == Mark::Armed || slots.records.standing(slot) == Some(Standing::Good);
    look_ahead(&mut input, &manifest, worth_keeping)?;

    // An upload that breaks off at once costs nothing either.
    let mut head = vec![0; size.min(CHUNK as u64) as usize];
    receive(&mut input, &manifest, 0, &mut head)?;
    slots.vacate_idle()?;
    write_image(&mut input, &manifest, &head, &mut partition, report)?;

    report(Progress { phase: Phase::Arming, done: 0, total: 1 });
    let Manifest { version, next_trust, .. } = manifest;
    let record = Record { version: version.clone(), installed: Some(now()), standing: Standing::Unproven, next_trust };
    slots.records.slots.insert(slot, record);
    slots.save()?;
    if let Err(error) = machine.loader.arm_new(slot, &mut partition, size) {
        let _ = machine.loader.clear(slot);
        return Err(error);
    }
    report(Progress { phase: Phase::Arming, done: 1, total: 1 });
    Ok(Installed { slot, version })
}

fn open(bundle: &Path) -> Result<BufReader<File>> {
    if bundle != Path::new("-") {
        return bundle::open(bundle);
    }
    Ok(BufReader::new(io::stdin().as_fd().try_clone_to_owned().map_err(unreadable)?.into()))
}

fn check_release(manifest: &Manifest, running: &Release, allow_downgrade: bool) -> Result<()> {
    if manifest.platform != running.platform {
        let detail = format!("the bundle is for {}, and this box is {}", manifest.platform, running.platform);
        return Err(Code::ForeignPlatform.because(detail));
    }
    if manifest.version.is_before(&running.version) && !allow_downgrade {
        return Err(Code::Downgrade.because(format!(
            "{} is older than the running {}, and a downgrade must be asked for",
            manifest.version, running.version
        )));
    }
    Ok(())
}

/// Unlike a stream, a file can be refused before it costs the idle slot its release.
fn look_ahead(input: &mut BufReader<File>, manifest: &Manifest, hash: bool) -> Result<()> {
    let metadata = input.get_ref().metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Ok(());
    }
    let start = input.stream_position().map_err(unreadable)?;
    manifest.check_size(metadata.len().saturating_sub(start))?;
    if hash {
        bundle::check_image(manifest, input)?;
        input.seek(SeekFrom::Start(start)).map_err(unreadable)?;
    }
    Ok(())
}

/// The image is hashed once, as it is read back: that proves both the upload and the disk. Its first chunk, with the
/// superblock, is held back until then, so that nothing can mount a slot that is half written or not authentic.
fn write_image(
    input: &mut impl BufRead,
    manifest: &Manifest,
    head: &[u8],
    partition: &mut Partition,
    report: Report,
) -> Result<()> {
    let (start, total) = (head.len() as u64, manifest.size);
    let mut buffer = vec![0; CHUNK];
    partition.write(0, &buffer[..head.len()])?;
    partition.flush()?;

    let (mut done, mut sum_written) = (start, 0);
    report(Progress { phase: Phase::Writing, done, total });
    while done < total {
        let chunk = &mut buffer[..(total - done).min(CHUNK as u64) as usize];
        receive(input, manifest, done, chunk)?;
        partition.write(done, chunk)?;
        sum_written = add_words(sum_written, chunk);
        done += chunk.len() as u64;
        report(Progress { phase: Phase::Writing, done, total });
    }
    manifest.check_size(total + input.fill_buf().map_err(unreadable)?.len() as u64)?;
    partition.flush()?;

    let (mut done, mut sum_read, mut hash) = (start, 0, digest::Context::new(&SHA256));
    hash.update(head);
    report(Progress { phase: Phase::Checking, done, total });
    partition.read(start, total, |chunk| {
        hash.update(chunk);
        sum_read = add_words(sum_read, chunk);
        done += chunk.len() as u64;
        report(Progress { phase: Phase::Checking, done, total });
        Ok(())
    })?;
    manifest
        .check_digest(hash.finish())
        .map_err(|altered| if sum_read == sum_written { altered } else { bad_disk() })?;

    partition.write(0, head)?;
    partition.flush()?;
    if partition.read_to_vec(0, start)? == head { Ok(()) } else { Err(bad_disk()) }
}

/// Fills `chunk` with the image's bytes from `offset` on.
fn receive(input: &mut impl Read, manifest: &Manifest, offset: u64, chunk: &mut [u8]) -> Result<()> {
    let mut filled = 0;
    while filled < chunk.len() {
        match input.read(&mut chunk[filled..]) {
            Ok(0) => return manifest.check_size(offset + filled as u64),
            Ok(length) => filled += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(error)),
        }
    }
    Ok(())
}

/// Decides only whom a wrong hash is blamed on: the bundle, or the disk.
fn add_words(sum: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u64::from_ne_bytes);
    words.chain(rest.iter().copied().map(u64::from)).fold(sum, u64::wrapping_add)
}

fn bad_disk() -> Error {
    Code::Io.because("the slot does not read back as it was written: the disk may be failing")
}
