#!/usr/bin/env bash
# Runs the image tests, and first builds what they are not given. docs/development.md explains the variables.
# Usage: [IMAGE=FILE RELEASES=DIR] [PROGRAMS=DIR] run.sh [PYTEST_FLAG...]
set -euo pipefail
[[ -z ${IMAGE-} ]] || IMAGE=$(realpath "$IMAGE")
[[ -z ${RELEASES-} ]] || RELEASES=$(realpath "$RELEASES")
[[ -z ${PROGRAMS-} ]] || PROGRAMS=$(realpath "$PROGRAMS")
source "$(dirname "$0")/../../build/lib.sh"

PROGRAMS=${PROGRAMS:-$PWD/target/release}
PATH=$PROGRAMS:$PATH

if [[ -z ${IMAGE-}${RELEASES-} ]]; then
    PROGRAMS=$PROGRAMS bash tests/image/build.sh
    RELEASES=$PWD/target/image-tests
    IMAGE=$RELEASES/image.img
fi
[[ ${IMAGE-} && ${RELEASES-} ]] || die "IMAGE and RELEASES go together"
# The other areas' fixtures are left out, because they need Linux.
exec pytest tests/image --confcutdir=tests/image --image="$IMAGE" --releases="$RELEASES" \
    --numprocesses 2 --dist loadfile --timeout 1800 --verbose --durations 12 "$@"
