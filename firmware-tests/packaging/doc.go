// Package packaging tests the ways onto a board: what "make dist" builds, the
// Debian package, prepare-card, the init scripts, installing from source, and
// the demo. Whatever is installed goes into a scratch root or prefix.
package packaging
