package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/bits"
	"os"
	"strings"

	"github.com/limpet-mqtt/limpet/wal"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// Format is the version of the files that this package writes.
const Format = 2

const (
	formatLine = "limpet store %d\n"
	// formatMax bounds the search for the format that a check line belongs to.
	formatMax = 99
	// journalFormat is the first in which a store has a journal, and its format
	// file a check line.
	journalFormat = 2
)

var errLaterFormat = errors.New("upgrade limpet")

// format is what a data directory's format file says.
type format struct {
	version int // failing that, what the other files show
	damaged bool
	missing bool
}

func (f format) current() bool { return f == format{version: Format} }

func formatText(version int) string {
	if version < journalFormat {
		return fmt.Sprintf(formatLine, version)
	}
	return fmt.Sprintf(formatLine, version) + checkLine(version)
}

func checkLine(version int) string {
	return fmt.Sprintf("check %08x\n", crc32.ChecksumIEEE(fmt.Appendf(nil, formatLine, version)))
}

// parseFormat goes by either line, so that damage to one does not matter.
func parseFormat(text string, hasJournal bool) int {
	for version := journalFormat; version <= formatMax; version++ {
		if strings.HasSuffix(text, checkLine(version)) {
			return version
		}
	}
	var version int
	_, _ = fmt.Sscanf(text, formatLine, &version) // Failing that, the files tell.
	// Format 1 has only this line, where one flipped bit can make a 3, 5 or 9.
	flipped := !hasJournal && version < 10 && bits.OnesCount(uint(version^1)) == 1
	switch {
	case version > 0 && !flipped:
		return version
	case hasJournal:
		return Format
	default:
		return 1
	}
}

// readFormat fails for a store that a later Limpet wrote.
func (d directory) readFormat() (format, error) {
	text, err := os.ReadFile(d.file(formatFile))
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return format{}, d.unusable(err)
	}
	_, err = os.Stat(d.logFile(wal.JournalName))
	version := parseFormat(string(text), err == nil)
	if version > Format {
		return format{}, fmt.Errorf("data directory %s has store format %d, and this limpet reads up to %d: "+
			"%w, or choose another directory", d, version, Format, errLaterFormat)
	}
	return format{version: version, damaged: !missing && string(text) != formatText(version), missing: missing}, nil
}

// writeFormat also makes the log's folder durable, which a killed run may not have.
func (d directory) writeFormat(version int, disk wal.Disk) error {
	return atomicfile.Write(d.file(formatFile), disk, func(draft *os.File) error {
		_, err := draft.WriteString(formatText(version))
		return err
	})
}
