#!/usr/bin/env bash
# Runs tests/soak as root, which its network namespaces and mounts need.
# Usage: soak.sh MARGAYD [OPTION...]
set -euo pipefail
source "$(dirname "$0")/lib.sh"

as_root env PATH="$PATH" MARGAYD="$1" PYTHONPATH=tests:src/mgmt-api PYTHONDONTWRITEBYTECODE=1 python -m soak "${@:2}"
