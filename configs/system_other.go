//go:build !linux

package configs

func isSizedLikeTmpfs(string) bool { return false }

type writers struct{}

func newWriters() *writers          { return nil }
func (*writers) close()             {}
func (*writers) aim(*targets)       {}
func (*writers) busy(*targets) bool { return false }
func (*writers) forget()            {}
