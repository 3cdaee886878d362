# shellcheck shell=sh disable=SC2034 # read by the scripts that source it
# What the image is made of.

FREEBSD_RELEASE=15.1
# A security patch is taken by adding its -pN.
FREEBSD_TAG=release/15.1.0
PYTHON=python3.13
# A database opens only in the major version that made it, and a rollback has to open it.
POSTGRESQL=postgresql17
IMAGE_PACKAGES="bird3 ca_root_nss nginx $POSTGRESQL-server python313"
HOST_PACKAGES="git-lite gmake npm perl5 pkgconf $POSTGRESQL-client python313 rust"
PLATFORM=freebsd-amd64
