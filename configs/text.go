package configs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode"
	"unicode/utf16"
)

// decodeText undoes what editors do to a text: UTF-16, byte-order marks, and
// CRLF or CR line ends.
func decodeText(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("is UTF-16 that stops in the middle of a character; save it again, as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("has zero bytes in it, as after a power cut while saving; restore it, or save it as UTF-8 text")
	}
	// Files that were joined with cat have a mark at the start of each piece.
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	for _, end := range []string{"\r\n", "\r", "\n\uFEFF"} {
		data = bytes.ReplaceAll(data, []byte(end), []byte("\n"))
	}
	return data, nil
}

// utf16Order tells UTF-16 by its mark, or by the zero half of a first
// character that is ASCII. It returns nil for anything else.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}

// printable keeps a message on one line, and a file's text from steering a terminal.
func printable(message string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '\uFFFD'
		}
		return r
	}, message)
}
