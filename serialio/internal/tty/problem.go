package tty

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"go.bug.st/serial"

	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

const listHint = "`limpet serial list` shows the ports"

func trouble(cause, cure string) *wire.Problem { return &wire.Problem{Cause: cause, Cure: cure} }

func missing(what string) *wire.Problem {
	return trouble(what, "plug the device in, or correct the config: "+listHint)
}

func notSerial(path string) *wire.Problem {
	return trouble(path+" is not a serial port, or refuses this baud rate and line setting", listHint)
}

// diagnose explains why path could not be opened.
func diagnose(path string, err error) *wire.Problem {
	if problem, explained := errors.AsType[*wire.Problem](err); explained {
		return problem
	}
	refusal, fromLibrary := errors.AsType[*serial.PortError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENXIO), errors.Is(err, syscall.ENODEV):
		return missing(path + " is not there")
	case errors.Is(err, syscall.EPERM):
		return trouble(
			"the system forbids this process to open "+path,
			"allow the device: DeviceAllow= under systemd, --device in a container",
		)
	case errors.Is(err, fs.ErrPermission):
		return trouble("no permission to open "+path, permissionCure(path))
	case errors.Is(err, syscall.EBUSY), errors.Is(err, syscall.EWOULDBLOCK), fromLibrary && refusal.Code() == serial.PortBusy:
		return trouble(
			path+" is in use by another program",
			fmt.Sprintf("`fuser -v %s` names it; often it is ModemManager, gpsd, a login console, a serial monitor or a running limpet", path),
		)
	case fromLibrary:
		return notSerial(path)
	}
	return trouble(err.Error(), "check the cable and the kernel's log (`dmesg`)")
}

func permissionCure(path string) string {
	group, name := "dialout", "USER"
	if info, err := os.Stat(path); err == nil {
		gid := info.Sys().(*syscall.Stat_t).Gid
		const groupMayUse = 0o060
		if gid == 0 || info.Mode()&groupMayUse != groupMayUse {
			return "a udev rule can give it to the dialout group with mode 0660; add this user to that group"
		}
		if g, err := user.LookupGroupId(strconv.FormatUint(uint64(gid), 10)); err == nil {
			group = g.Name
		}
	}
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return fmt.Sprintf("join the %s group (`sudo usermod -aG %[1]s %s`), then restart the service or log in again", group, name)
}
