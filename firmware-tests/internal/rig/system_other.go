//go:build !linux

package rig

import (
	"errors"
	"os"
	"syscall"
)

func dieWithParent(*syscall.SysProcAttr) {}

func attachLoop(int64) (*os.File, error) { return nil, errors.ErrUnsupported }
func mount(_, _, _ string) error         { return errors.ErrUnsupported }
func shutDown(string) error              { return errors.ErrUnsupported }
func syncFileSystem(string) error        { return errors.ErrUnsupported }
