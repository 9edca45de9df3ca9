package configs

import (
	"fmt"

	"github.com/limpet-mqtt/limpet/configs/internal/document"
)

// Problem is one thing wrong with a config.
type Problem struct {
	// File is empty for a flag, and Line is 0 for a file as a whole.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Message gives the cause and the fix.
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.File == "" {
		return p.Message
	}
	return document.Position{File: p.File, Line: p.Line}.String() + ": " + p.Message
}

// Error is why Load refused a config.
type Error struct {
	Problems []Problem
	// Inputs is what was read, and so where a repair may come from.
	Inputs Inputs
	// Mask has the variables that were read.
	Mask Mask
}

// Error gives the first problem, on one line.
func (e *Error) Error() string {
	if more := len(e.Problems) - 1; more > 0 {
		return fmt.Sprintf("%s (and %d more, which 'limpet check' lists)", e.Problems[0], more)
	}
	return e.Problems[0].String()
}
