// Package system boots Debian for arm64 under QEMU from an image that
// prepare-card has prepared, and cuts its power. It takes minutes, needs root
// and downloads Debian's packages once, so only "make test-system" runs it.
package system
