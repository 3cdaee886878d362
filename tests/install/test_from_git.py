"""`cargo install --git` and `pip install git+…`, as docs/package.md gives them. They take what is committed."""

from lab.debian_server import APT
from lab.process import REPOSITORY, run

STATE = "/var/lib/margay"


def test_an_install_from_a_git_url_decrypts_a_request_and_logs_it(blank_server, request):
    server = blank_server
    revision = run("git", "rev-parse", request.config.option.revision, cwd=REPOSITORY).stdout.decode().strip()
    source = ("--git", REPOSITORY.as_uri(), "--rev", revision)
    # With this machine's Rust, since Debian's is too old.
    run("cargo", "install", "--locked", *source, "--root", server.root / "usr/local", "margayd", cwd="/", timeout=3000)

    run("git", "clone", "--bare", "--no-hardlinks", REPOSITORY, server.root / "srv/margay.git")
    server.prepare(*APT, "install", "--no-install-recommends", "git", "nginx", "postgresql", "python3-venv")
    server.prepare("python3", "-m", "venv", "/opt/margay")
    server.prepare("/opt/margay/bin/pip", "install", f"git+file:///srv/margay.git@{revision}#subdirectory=src/mgmt-api")
    server.prepare("ln", "-s", "/opt/margay/bin/margay-stack", "/opt/margay/bin/margayctl", "/usr/local/bin")

    server.boot()
    server.start_origin()
    server.run("systemd-run", "/usr/local/bin/margay-stack", "--state", STATE, "--", "--proxy", "127.0.0.1:3128")
    server.set_up(STATE)
    server.decrypt_a_request(STATE)
