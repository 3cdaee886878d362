#!/bin/sh
# The C compiler for FreeBSD. OpenSSL probes for kernel TLS with `cc -E -`, which zig refuses unless told the language.
[ "$*" = "-E -" ] && set -- -x c -E -
# What this compiles is never run, so it is neither optimised nor debugged.
exec cargo-zigbuild zig cc -- -fno-sanitize=all -target x86_64-freebsd "$@" -O0 -g0
