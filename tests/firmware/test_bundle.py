"""Keys, bundles and detached signatures, on any host."""

import base64
import hashlib
import json

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from lab.process import run
from lab.slots import BAD_HEADS, BAD_IMAGES, DEBIAN, Signer, answer, firmware, flip, refusal, slot_image

RELEASE = ["--version", "2.0.0", "--platform", DEBIAN]
AS_SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blanks": lambda text: ("\n\n  " + text.replace("\n", " \t\n  ") + "\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def good(signer):
    return signer.pack("2.0.0")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def resigned(bundle, signer, **changes):
    """Follows docs/firmware.md, with another library."""
    title, manifest, _, image = bundle.split(b"\n", 3)
    signed = b"%s\n%s\n" % (title, json.dumps(json.loads(manifest) | changes).encode())
    key = load_pem_private_key(signer.key.read_bytes(), None)
    words = map(base64.b64encode, [key.public_key().public_bytes_raw(), key.sign(signed)])
    return signed + b"ed25519 %s %s\n" % tuple(words) + image


def test_a_bundle_is_what_the_docs_say(signer, good, saved):
    title, manifest, signature, image = good.split(b"\n", 3)
    assert title == b"MARGAY FIRMWARE"
    assert image == slot_image("2.0.0")
    facts = {"format": 1, "kind": "bundle", "version": "2.0.0", "platform": DEBIAN}
    facts |= {"size": len(image), "sha256": hashlib.sha256(image).hexdigest()}
    assert json.loads(manifest) == facts
    public = load_pem_public_key(signer.trust.read_bytes())
    public.verify(base64.b64decode(signature.split()[2]), b"%s\n%s\n" % (title, manifest))
    assert answer("verify", "--trust", signer.trust, saved(good)) == {"manifest": facts, "key": signer.fingerprint}


def test_keys_are_openssls(signer, tmp_path, saved):
    der = run("openssl", "pkey", "-in", signer.key, "-pubout", "-outform", "DER").stdout
    assert hashlib.sha256(der).hexdigest() == signer.fingerprint
    theirs = Signer(tmp_path / "keys")
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", theirs.key)
    run("openssl", "pkey", "-in", theirs.key, "-pubout", "-out", theirs.trust)
    assert answer("verify", "--trust", theirs.trust, saved(theirs.pack("2.0.0")))["key"] != theirs.fingerprint


def test_a_private_key_is_private_and_never_overwritten(signer, saved):
    before = signer.key.read_bytes()
    assert signer.key.stat().st_mode & 0o777 == 0o600
    assert "exists already" in refusal("keygen", "--out", signer.folder)["detail"]
    error = refusal("pack", "--key", signer.key, "--image", saved(b"x"), *RELEASE, "--out", signer.key)
    assert "one of the inputs" in error["detail"]
    assert signer.key.read_bytes() == before


@pytest.mark.parametrize("fault", BAD_HEADS | BAD_IMAGES)
def test_a_bad_bundle_is_refused_with_its_reason(signer, good, saved, fault):
    code, spoil = (BAD_HEADS | BAD_IMAGES)[fault]
    assert refusal("verify", "--trust", signer.trust, saved(spoil(good)))["code"] == code


def test_a_strangers_key_is_named(signer, stranger, saved):
    error = refusal("verify", "--trust", signer.trust, saved(stranger.pack("2.0.0")))
    assert error["code"] == "wrong_key"
    assert stranger.fingerprint in error["detail"]


def test_a_later_manifest_may_add_fields_but_a_later_format_is_refused(signer, good, saved):
    verify = ["verify", "--trust", signer.trust]
    assert answer(*verify, saved(resigned(good, signer, notes="new")))["manifest"]["version"] == "2.0.0"
    assert refusal(*verify, saved(resigned(good, signer, format=2, size="big")))["code"] == "newer_format"
    assert refusal(*verify, saved(resigned(good, signer, size=0)))["code"] == "not_a_bundle"
    assert refusal(*verify, saved(resigned(good, signer, size=2**64 - 1)))["code"] == "truncated"


def test_a_disk_image_is_checked_against_the_signature_beside_it(signer, stranger, saved):
    content = slot_image("disk")
    image = saved(content, "margay.img")
    verify = ["verify", "--trust", signer.trust, image]
    assert refusal(*verify)["code"] == "unsigned"
    answer("sign", "--key", stranger.key, *RELEASE, image)
    assert refusal(*verify)["code"] == "wrong_key"
    answer("sign", "--key", signer.key, *RELEASE, image)
    assert answer(*verify)["manifest"]["sha256"] == hashlib.sha256(content).hexdigest()
    joined = image.with_name("margay.img.sig").read_bytes() + content
    for code, spoilt in [("altered", flip(content, 99)), ("truncated", content[:-1]), ("not_a_bundle", joined)]:
        image.write_bytes(spoilt)
        assert refusal(*verify)["code"] == code


@pytest.mark.parametrize("way", AS_SAVED)
def test_files_as_people_save_them(signer, stranger, good, saved, way):
    encode = AS_SAVED[way]
    key = saved(encode(f"# Release key\n{signer.key.read_text()}"), "key")
    trust = saved(encode(f"Old:\n{stranger.trust.read_text()}# café\n{signer.trust.read_text()}"), "trust")
    image, bundle = saved(slot_image("2.0.0")), saved(b"", "bundle")
    answer("pack", "--key", key, "--image", image, "--version", "2.0.0", "--platform", DEBIAN.upper(), "--out", bundle)
    assert bundle.read_bytes() == good
    answer("sign", "--key", key, *RELEASE, image)
    saved(encode(image.with_name("file.sig").read_text()), "file.sig")
    for path in bundle, image:
        assert answer("verify", "--trust", trust, path)["key"] == signer.fingerprint


def test_a_key_that_is_commented_out_is_not_trusted(signer, stranger, good, saved):
    retired = "".join(f"# {line}\n" for line in signer.trust.read_text().splitlines())
    trust = saved((retired + stranger.trust.read_text()).encode(), "trust")
    assert refusal("verify", "--trust", trust, saved(good))["code"] == "wrong_key"


def test_the_wrong_kind_of_key_file_is_explained(signer, good, saved):
    curve = run("openssl", "genpkey", "-algorithm", "x25519").stdout
    for content, words in [
        (signer.key.read_bytes(), "has no PUBLIC KEY block, but PRIVATE KEY"),
        (b"", "has no PUBLIC KEY block"),
        (signer.trust.read_bytes()[:50], "damaged"),
        (run("openssl", "pkey", "-pubout", stdin=curve).stdout, "not Ed25519"),
        (good, "is longer than"),
    ]:
        assert words in refusal("verify", "--trust", saved(content, "trust"), saved(good))["detail"]
    assert "not Ed25519" in refusal("sign", "--key", saved(curve, "key"), *RELEASE, saved(good))["detail"]


def test_bad_arguments_to_pack_leave_no_file(signer, saved, tmp_path):
    pack = ["pack", "--key", signer.key, "--out", tmp_path / "out", "--image"]
    assert "empty" in refusal(*pack, saved(b""), *RELEASE)["detail"]
    assert "No such file" in refusal(*pack, tmp_path / "missing", *RELEASE)["detail"]
    assert b"a version looks like" in firmware(*pack, saved(b"x"), "--version", "new", "--platform", DEBIAN).stderr
    assert b"a platform looks like" in firmware(*pack, saved(b"x"), "--version", "1", "--platform", "a b").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
