package auth

import (
	"errors"
	"fmt"
	"strings"
)

// LineError is a problem with one line of a file.
type LineError struct {
	File string
	Line int
	// Problem never quotes the line, which may hold a secret.
	Problem string
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }

// maxProblems keeps the report short when the file is not of the kind expected.
const maxProblems = 20

const blanks = " \t\r\n"

func trim(s string) string { return strings.Trim(s, blanks) }

// parseLines hands parse each line that is neither blank nor a comment, trimmed,
// and joins its complaints as [*LineError] values.
func parseLines(file string, text []byte, parse func(number int, line string) error) error {
	var problems []error
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if line = trim(line); line == "" || line[0] == '#' {
			continue
		}
		if err := parse(number, line); err != nil {
			if problems = append(problems, &LineError{file, number, err.Error()}); len(problems) == maxProblems {
				break
			}
		}
	}
	return errors.Join(problems...)
}
