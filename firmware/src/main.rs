//! `margay-firmware`: makes and checks signed releases, and installs them in a box's idle slot. See docs/firmware.md.

mod bundle;
mod disk;
mod error;
mod files;
mod install;
mod keys;
mod loader;
mod machine;
mod manifest;
mod records;
mod slot;
mod slots;
mod status;
mod version;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::{Value, json};

use crate::bundle::Signing;
use crate::error::Result;
use crate::install::Progress;
use crate::keys::{PublicKey, SigningKey};
use crate::machine::Machine;
use crate::slots::Slots;
use crate::status::Status;

/// Makes and checks signed firmware, and installs it in the idle slot
#[derive(Parser)]
#[command(name = "margay-firmware", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result, or the error, as a line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// Take this folder for the box's root
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Take this image for the box's disk
    #[arg(long, global = true, value_name = "FILE")]
    disk: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Write a new signing.key and signing.pub
    Keygen {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Make a signed bundle of a slot image
    Pack {
        #[command(flatten)]
        signing: Signing,
        #[arg(long, value_name = "FILE")]
        image: PathBuf,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// The public keys that a box trusts, in place of its own, once it has confirmed this release
        #[arg(long, value_name = "FILE")]
        next_trust: Option<PathBuf>,
    },
    /// Write the signature IMAGE.sig of a disk image
    Sign {
        #[command(flatten)]
        signing: Signing,
        image: PathBuf,
    },
    /// Check a bundle, or a disk image against the .sig beside it
    Verify {
        /// One or more public keys
        #[arg(long, value_name = "FILE")]
        trust: PathBuf,
        file: PathBuf,
    },
    /// Write a bundle to the idle slot, and arm one trial boot of it
    Install {
        /// Accept a release older than the running one
        #[arg(long)]
        allow_downgrade: bool,
        /// Print the progress and the result as lines of JSON
        #[arg(long)]
        progress: bool,
        /// A file, or - for standard input
        bundle: PathBuf,
    },
    /// Show both slots, and which boots next
    Status,
    /// Keep the running slot for good
    Confirm,
    /// Arm one trial boot of the previous release; or give up a trial, or withdraw a release that has not booted
    Rollback,
    /// Notice a failed trial and tidy up; run once at each boot
    Settle,
}

/// A result, for people and for programs.
struct Outcome {
    text: String,
    json: Value,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let as_json = arguments.json || matches!(arguments.command, Command::Install { progress: true, .. });
    match run(arguments) {
        Ok(outcome) if as_json => say(outcome.json),
        Ok(outcome) => say(outcome.text),
        Err(error) => {
            if as_json {
                say(json!({ "error": error }));
            }
            let _ = writeln!(io::stderr(), "margay-firmware: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn run(Arguments { command, root, disk, .. }: Arguments) -> Result<Outcome> {
    let machine = || Machine::open(&root, disk.clone());
    let change = |step: fn(Slots) -> Result<String>| {
        let machine = machine()?;
        let _lock = machine.lock()?;
        step(Slots::read(&machine)?).map(Outcome::message)
    };
    match command {
        Command::Keygen { out } => {
            let key = SigningKey::generate(&out)?.public().fingerprint();
            Ok(Outcome { text: format!("Made the key {key} in {}", out.display()), json: json!({ "key": key }) })
        }
        Command::Pack { signing, image, out, next_trust } => {
            signing.pack(&image, next_trust.as_deref(), &out)?;
            Ok(Outcome::message(format!("Wrote {}", out.display())))
        }
        Command::Sign { signing, image } => {
            signing.sign(&image)?;
            Ok(Outcome::message(format!("Wrote {}.sig", image.display())))
        }
        Command::Verify { trust, file } => {
            let (manifest, signer) = bundle::verify(&file, &PublicKey::read_all(&trust)?)?;
            let key = signer.fingerprint();
            let mut text = format!("Good: {} for {}, signed by {key}", manifest.version, manifest.platform);
            text.extend(manifest.next_trust.iter().map(|next| format!("\nNext trusted key: {}", next.fingerprint())));
            Ok(Outcome { text, json: json!({ "manifest": manifest, "key": key }) })
        }
        Command::Install { allow_downgrade, progress, bundle } => {
            let machine = machine()?;
            let _lock = machine.lock()?;
            let done = install::install(Slots::read(&machine)?, &bundle, allow_downgrade, &mut reporter(progress))?;
            let text = format!("Installed {} in slot {}, which boots next, on trial", done.version, done.slot);
            Ok(Outcome { text, json: json!({ "installed": done }) })
        }
        Command::Status => {
            let status = Status::of(&Slots::read(&machine()?)?)?;
            Ok(Outcome { text: status.to_string(), json: json!(status) })
        }
        Command::Confirm => change(|slots| slots.confirm()),
        Command::Rollback => change(|slots| slots.roll_back()),
        Command::Settle => change(|slots| slots.settle()),
    }
}

impl Outcome {
    fn message(text: String) -> Self {
        Self { json: json!({ "message": text }), text }
    }
}

/// Prints a line for each per cent of each phase.
fn reporter(wanted: bool) -> impl FnMut(Progress) {
    let mut last = None;
    move |progress| {
        let step = (progress.phase, progress.done * 100 / progress.total);
        if wanted && last.replace(step) != Some(step) {
            say(json!(progress));
        }
    }
}

/// A reader that has gone away does not stop an install.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}
