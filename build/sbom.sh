#!/usr/bin/env bash
# Writes the bill of materials of the Debian package.
# Usage: sbom.sh FILE [FLAG...], with the flags of sbom.py
set -euo pipefail
source "$(dirname "$0")/lib.sh"
source build/wheels.sh

ensure_wheels
mkdir -p "$(dirname "$1")"
python build/sbom.py --libraries "$WHEELS" --out "$@"
say "Wrote $1"
