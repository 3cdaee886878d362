"""Real mail servers and clients that speak STARTTLS. Dovecot needs root."""

import contextlib
import imaplib
import poplib
import shutil
import smtplib
import socket
import tempfile
from pathlib import Path

from lab.client import client_context
from lab.daemon import NAME
from lab.process import DEADLINE, Background, free_port, run

USER, PASSWORD = "reader", "a-private-password"
LETTER = b"Subject: test\r\n\r\na private letter\r\n"
BODY = b"a private letter"

DOVECOT = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap pop3
listen = 127.0.0.1
ssl = yes
"""
DOVECOT_2_3 = """
ssl_cert = <{identity.cert_file}
ssl_key = <{identity.key_file}
mail_location = maildir:{folder}/mail
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={folder}/mail
}}
"""
DOVECOT_2_4 = """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {identity.cert_file}
ssl_server_key_file = {identity.key_file}
mail_driver = maildir
mail_path = {folder}/mail
passdb static {{
  password = {password}
}}
userdb static {{
  fields {{
    uid = nobody
    gid = nogroup
    home = {folder}/mail
  }}
}}
"""
LISTENERS = """
service {protocol}-login {{
  inet_listener {protocol} {{
    port = {port}
  }}
  inet_listener {protocol}s {{
    port = 0
  }}
}}
"""


class MailServers(contextlib.ExitStack):
    """aiosmtpd for SMTP, and Dovecot with one letter for IMAP and POP3."""

    def __init__(self, identity):
        super().__init__()
        self.ports = {protocol: free_port() for protocol in ("smtp", "imap", "pop3")}
        try:
            # Not under pytest's folder, which Dovecot's unprivileged processes cannot enter.
            folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="margay-mail-")))
            folder.chmod(0o755)
            self.smtp = self.enter_context(self._start_aiosmtpd(folder, identity))
            dovecot = self.enter_context(self._start_dovecot(folder, identity))
            for protocol, server in {"smtp": self.smtp, "imap": dovecot, "pop3": dovecot}.items():
                server.wait_until(lambda protocol=protocol: self._greets(protocol), f"the {protocol} server")
        except BaseException:
            self.close()
            raise

    def address(self, protocol):
        return NAME, self.ports[protocol]

    def delivered(self):
        return self.smtp.output().count(BODY.decode())

    def _start_aiosmtpd(self, folder, identity):
        options = ["--tlscert", identity.cert_file, "--tlskey", identity.key_file, "--no-requiretls", "--nosetuid"]
        command = ["/usr/bin/python3", "-um", "aiosmtpd", "--listen", f"127.0.0.1:{self.ports['smtp']}", *options]
        return Background(command, folder / "aiosmtpd.log")

    def _start_dovecot(self, folder, identity):
        (folder / "mail/new").mkdir(parents=True)
        (folder / "mail/new/1").write_bytes(LETTER)
        for path in [folder / "mail", *(folder / "mail").rglob("*")]:
            shutil.chown(path, "nobody", "nogroup")
        listeners = [LISTENERS.format(protocol=protocol, port=self.ports[protocol]) for protocol in ("imap", "pop3")]
        config = folder / "dovecot.conf"
        is_old = run("/usr/sbin/dovecot", "--version").stdout.startswith(b"2.3.")
        settings = (DOVECOT_2_3 if is_old else DOVECOT_2_4) + DOVECOT
        config.write_text(settings.format(folder=folder, identity=identity, password=PASSWORD) + "".join(listeners))
        return Background(["/usr/sbin/dovecot", "-F", "-c", config], folder / "dovecot.log")

    def _greets(self, protocol):
        with (
            contextlib.suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", self.ports[protocol])) as link,
        ):
            link.settimeout(DEADLINE)
            return link.recv(1)


# Each client sends or reads the letter through a `door`'s port, trusting `ca` alone, and returns what it read.


def python(protocol, port, ca):
    context = client_context(ca)
    if protocol == "smtp":
        with smtplib.SMTP("127.0.0.1", port, "client.test", DEADLINE) as smtp:
            smtp._host = NAME
            smtp.starttls(context=context)
            smtp.sendmail("writer@client.test", f"{USER}@{NAME}", LETTER)
        return b""
    if protocol == "imap":
        with imaplib.IMAP4("127.0.0.1", port, DEADLINE) as imap:
            imap.host = NAME
            imap.starttls(context)
            imap.login(USER, PASSWORD)
            imap.select()
            return imap.fetch("1", "BODY[]")[1][0][1]
    with contextlib.closing(poplib.POP3("127.0.0.1", port, DEADLINE)) as pop:
        pop.host = NAME
        pop.stls(context)
        pop.user(USER)
        pop.pass_(PASSWORD)
        lines = pop.retr(1)[1]
        pop.quit()
        return b"\r\n".join(lines)


def curl(protocol, port, ca):
    login = ["--user", f"{USER}:{PASSWORD}"]
    path, options = {
        "smtp": ("client.test", ["--mail-from", "writer@client.test", "--mail-rcpt", f"{USER}@{NAME}", "-T", "-"]),
        "imap": ("INBOX;MAILINDEX=1", login),
        "pop3": ("1", login),
    }[protocol]
    options = [*options, "--ssl-reqd", "--cacert", ca, "--resolve", f"{NAME}:{port}:127.0.0.1"]
    return run("curl", "-q", "-sS", *options, f"{protocol}://{NAME}:{port}/{path}", stdin=LETTER).stdout


def s_client(protocol, port, ca):
    envelope = f"EHLO client.test\r\nMAIL FROM:<writer@client.test>\r\nRCPT TO:<{USER}@{NAME}>\r\n"
    commands = {
        "smtp": f"{envelope}DATA\r\n{LETTER.decode()}.\r\nQUIT\r\n",
        "imap": f"a LOGIN {USER} {PASSWORD}\r\nb SELECT INBOX\r\nc FETCH 1 BODY[]\r\nd LOGOUT\r\n",
        "pop3": f"USER {USER}\r\nPASS {PASSWORD}\r\nRETR 1\r\nQUIT\r\n",
    }[protocol]
    options = ["-starttls", protocol, "-connect", f"127.0.0.1:{port}", "-servername", NAME, "-quiet"]
    options += ["-CAfile", ca, "-verify_hostname", NAME, "-verify_return_error", "-ignore_unexpected_eof"]
    return run("openssl", "s_client", *options, stdin=commands.encode()).stdout
