# FreeBSD's make reads this file in place of Makefile, which is for GNU make.

FLAGS =
.if !empty(VERSION)
FLAGS += --version ${VERSION:Q}
.endif
.if !empty(SIGNING_KEY)
FLAGS += --key ${SIGNING_KEY:Q}
.endif

.MAIN: help
.PHONY: help image-freebsd test-image

help:
	@echo 'make image-freebsd  build the nanobsd image and its bundle into dist, as root'
	@echo 'make test-image     run the image tests on it in QEMU'
	@echo 'The other targets are for Linux and GNU make; see docs/development.md.'

image-freebsd:
	cd ${.CURDIR:Q} && build/nanobsd/build.sh ${FLAGS} ${ARGS}

test-image:
	cd ${.CURDIR:Q} && IMAGE=${IMAGE:Q} RELEASES=${RELEASES:Q} build/nanobsd/test.sh ${ARGS}
