use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use margay_wire::pcapng;
use rustix::fs::{Mode, OFlags};

use super::*;

fn config(pcap: &Path) -> Config {
    let mut config = Config::default();
    (config.mirror.pcap, config.mirror.file_mib, config.mirror.disk_mib) = (Some(pcap.to_owned()), 1, 3);
    config
}

fn capture((outputs, mut fds): (Outputs, Vec<OwnedFd>)) -> Result<File, OutputState> {
    let (_, state) = outputs.changes.into_iter().find(|(kind, _)| *kind == OutputKind::Capture).unwrap();
    fds.pop().map(File::from).ok_or(state)
}

fn rotate(outputs: &mut OutputFiles, file: &File) -> Result<File, OutputState> {
    capture(outputs.reopen(Reopen { output: OutputKind::Capture, full: Some(file.metadata().unwrap().ino()) }))
}

fn fill(mut file: &File) {
    file.write_all(pcapng::FILE_HEADER).unwrap();
    file.set_len(MIB).unwrap();
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    margay_os::Folder::open(folder).unwrap().list().unwrap().into_iter().map(|entry| entry.name).collect()
}

#[test]
fn rotation_keeps_the_newest_of_ours_and_all_that_is_not() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("out.000001"), vec![1; 4 << 20]).unwrap();
    fs::write(folder.path().join("out.1"), pcapng::FILE_HEADER).unwrap();
    let mut outputs = OutputFiles::open(&config(&folder.path().join("out")), Path::new("var")).unwrap();
    let mut file = capture(outputs.hand_over()).unwrap();
    for _ in 0..5 {
        fill(&file);
        let next = rotate(&mut outputs, &file).unwrap();
        // Asking twice about one file rotates once.
        rotate(&mut outputs, &file).unwrap();
        file = next;
    }
    assert_eq!(names(&folder), ["out", "out.000001", "out.000005", "out.000006", "out.1"]);
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_link_planted_before_a_rotation_is_not_followed() {
    let folder = tempfile::tempdir().unwrap();
    let [path, victim, predecessor] = ["out", "victim", "out.000001"].map(|name| folder.path().join(name));
    fs::write(&victim, "precious").unwrap();
    let mut outputs = OutputFiles::open(&config(&path), Path::new("var")).unwrap();
    let file = capture(outputs.hand_over()).unwrap();
    symlink(&victim, predecessor).unwrap();
    let file = rotate(&mut outputs, &file).unwrap();
    fs::remove_file(&path).unwrap();
    symlink(&victim, &path).unwrap();
    assert!(matches!(rotate(&mut outputs, &file), Err(OutputState::Failed(why)) if why.contains("symbolic link")));
    assert_eq!(fs::read(victim).unwrap(), b"precious");
}

#[test]
fn a_bad_path_is_named_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("folder")).unwrap();
    fs::write(at("file"), "").unwrap();
    fs::hard_link(at("file"), at("hard")).unwrap();
    symlink("nowhere", at("soft")).unwrap();
    for (name, cause) in [
        ("missing/out", "No such file or directory"),
        ("file/out", "Not a directory"),
        ("folder", "is a folder"),
        ("new/", "is a folder"),
        ("hard", "has another name too (a hard link)"),
        ("soft", "is a symbolic link; name the file itself"),
        ("both", "is also events.file"),
    ] {
        let mut config = config(&at(name));
        config.events.file = Some(at("both"));
        let expected = format!("mirror.pcap {}: {cause}", at(name).display());
        assert_eq!(OutputFiles::open(&config, Path::new("var")).err(), Some(expected));
    }
}

#[test]
fn an_earlier_capture_is_kept_and_made_private() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, pcapng::FILE_HEADER).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    OutputFiles::open(&config(file.path()), Path::new("var")).unwrap();
    assert_eq!(fs::read(&file).unwrap(), pcapng::FILE_HEADER);
    assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_fifo_without_a_reader_does_not_block() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let mut outputs = OutputFiles::open(&config(&path), Path::new("var")).unwrap();
    assert_eq!(capture(outputs.hand_over()).err(), Some(OutputState::NoReader));
    let _reader = rustix::fs::open(&path, OFlags::NONBLOCK, Mode::empty()).unwrap();
    assert_eq!(outputs.hand_over().0.changes[1].1, OutputState::Open(Medium::Stream));
}
