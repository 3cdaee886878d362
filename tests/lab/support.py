"""Opening a support bundle, and searching it."""

import base64
import gzip
import io
import json
import tarfile
from pathlib import PurePath
from urllib.parse import quote


def parts_of(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        return {PurePath(entry.name).stem: json.load(archive.extractfile(entry)) for entry in archive}


def found_in(bundle, planted):
    """The names of the planted texts that the archive holds, as they are or encoded. Of a PEM file, any line counts."""
    everything = gzip.decompress(bundle).decode(errors="replace").lower()

    def forms(text):
        for line in filter(None, text.splitlines()):
            encoded = line.encode()
            yield from (line, quote(line), json.dumps(line)[1:-1], encoded.hex())
            yield base64.b64encode(encoded).decode().rstrip("=")

    return [name for name, text in planted.items() if any(form.lower() in everything for form in forms(text))]
