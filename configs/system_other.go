//go:build !linux

package configs

// isOpenForWriting cannot tell on this system.
func isOpenForWriting(string) bool { return false }

func isSizedLikeTmpfs(string) bool { return false }
