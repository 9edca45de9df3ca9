//go:build !linux

package demo

import (
	"errors"
	"os"
)

func openPTY() (wire *os.File, port string, err error) {
	return nil, "", errors.New("the demo needs Linux; 'limpet run' works here")
}
