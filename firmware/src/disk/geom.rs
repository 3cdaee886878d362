//! A FreeBSD disk in use. GEOM lets us read its table, but only `gpart` may change it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Code, Context, Result};

#[derive(Clone)]
pub struct Geom {
    root: PathBuf,
    name: String,
}

impl Geom {
    /// The disk that holds the root file system, and the number of that partition.
    pub fn of_root(root: &Path) -> Result<(Self, usize)> {
        let mounts = run(root, "mount", &["-p"])?;
        let device = rows(&mounts).find_map(|row| match row[..] {
            [device, "/", ..] => device.strip_prefix("/dev/"),
            _ => None,
        });
        let mut provider = device.ok_or_else(|| Code::Io.because("the root file system is not on a disk"))?.to_owned();
        // A label, such as gpt/margay-a, stands for a partition. Below diskid/ are the partitions themselves.
        if provider.contains('/') && !provider.starts_with("diskid/") {
            let labels = run(root, "glabel", &["status", "-s"])?;
            let partition = rows(&labels).find(|row| row.first() == Some(&&*provider)).and_then(|mut row| row.pop());
            provider = partition.map_or(provider, str::to_owned);
        }
        let parts = provider.rsplit_once('p').and_then(|(name, number)| Some((name, number.parse().ok()?)));
        let (name, number) = parts.ok_or_else(|| Code::Io.because(format!("{provider} is not a GPT partition")))?;
        Ok((Self { root: root.into(), name: name.into() }, number))
    }

    pub fn device(&self) -> PathBuf {
        self.root.join("dev").join(&self.name)
    }

    pub fn partition_device(&self, number: usize) -> PathBuf {
        self.root.join("dev").join(format!("{}p{number}", self.name))
    }

    pub fn change_attribute(&self, number: usize, attribute: &str, on: bool) -> Result<()> {
        let verb = if on { "set" } else { "unset" };
        let change = || run(&self.root, "gpart", &[verb, "-a", attribute, "-i", &number.to_string(), &self.name]);
        // After a power cut between the two copies of the table, gpart changes nothing until it has recovered.
        let changed = change().or_else(|refusal| {
            run(&self.root, "gpart", &["recover", &self.name]).map_err(|_| refusal)?;
            change()
        });
        changed.map(drop)
    }
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect())
}

fn run(root: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    let path = root.join("sbin").join(program);
    let output = Command::new(&path).args(arguments).stdin(Stdio::null()).output().cannot("run", &path)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Code::Io.because(format!("{program} {} failed: {}", arguments.join(" "), complaint.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
