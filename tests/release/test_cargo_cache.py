"""CI's cache of compiled crates, with the real cargo on a tiny project that is checked out more than once."""

import os
import shutil

import pytest

from lab.process import REPOSITORY, run

MANIFEST = """
[package]
name = "probe"
version = "0.1.0"
edition = "2024"

[[bin]]
name = "probe"
path = "src/dataplane/main.rs"

[[test]]
name = "starts"
path = "src/dataplane/starts.rs"
"""
STARTS = """
#[test]
fn the_program_starts() {
    assert!(std::process::Command::new(env!("CARGO_BIN_EXE_probe")).status().unwrap().success());
}
"""


def check_out(folder, word="first"):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "src/dataplane").mkdir(parents=True)
    (folder / "build").mkdir()
    for script in ("cargo-cache.sh", "lib.sh"):
        shutil.copy(REPOSITORY / "build" / script, folder / "build")
    (folder / "Cargo.toml").write_text(MANIFEST)
    (folder / "src/dataplane/main.rs").write_text(f'fn main() {{ println!("said {word}"); }}')
    (folder / "src/dataplane/starts.rs").write_text(STARTS)
    run("git", "init", "--quiet", folder)
    run("git", "-C", folder, "add", ".")
    return folder


@pytest.fixture
def ci(tmp_path):
    """Runs a checkout's tests as CI does, and returns what cargo and the program printed."""

    def run_tests(checkout):
        script = checkout / "build/cargo-cache.sh"
        cache = {"CARGO_BUILD_BUILD_DIR": str(tmp_path / "cache"), "CARGO_TARGET_DIR": str(checkout / "target")}
        run(script, "reuse", env=cache)
        done = run("cargo", "test", "--offline", "--manifest-path", checkout / "Cargo.toml", env=cache, timeout=120)
        run(script, "record", env=cache)
        return (done.stderr + done.stdout).decode()

    return run_tests


def test_a_fresh_clone_of_the_same_sources_compiles_nothing(ci, tmp_path):
    assert "Compiling" in ci(check_out(tmp_path / "checkout"))
    printed = ci(check_out(tmp_path / "checkout"))
    assert "said first" in printed
    assert "Compiling" not in printed


def test_a_checkout_elsewhere_starts_its_own_program(ci, tmp_path):
    ci(check_out(tmp_path / "here"))
    shutil.rmtree(tmp_path / "here")
    assert "said first" in ci(check_out(tmp_path / "there"))


def test_other_sources_are_compiled_although_they_are_older_than_the_cache(ci, tmp_path):
    ci(check_out(tmp_path / "checkout"))
    checkout = check_out(tmp_path / "checkout", "second")
    for source in checkout.glob("src/dataplane/*"):
        os.utime(source, (1e9, 1e9))
    assert "said second" in ci(checkout)
