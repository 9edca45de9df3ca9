package wire

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

const (
	schemeTCP = "tcp"
	schemeRTU = "rtuovertcp"
	// ModbusPort is where Modbus TCP devices usually listen.
	ModbusPort = "502"
)

// Address is where a device is on the network. The zero Address is nowhere.
type Address struct {
	HostPort string
	// RTU says that a transparent converter there passes Modbus RTU frames.
	RTU bool
}

// IsAddress reports whether a port setting is meant as an Address, and not as a path.
func IsAddress(port string) bool { return strings.Contains(port, "://") }

// ParseAddress reads tcp://HOST:PORT or rtuovertcp://HOST:PORT. usualPort may be empty.
func ParseAddress(text, usualPort string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != schemeTCP && u.Scheme != schemeRTU || u.Hostname() == "" ||
		u.User != nil || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || strings.Contains(u.Hostname(), ":") && u.Host[0] != '[' {
		return Address{}, fmt.Errorf(`%.80q is not an address; write "tcp://HOST:PORT", or "rtuovertcp://HOST:PORT" for Modbus RTU through a converter`, text)
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if err != nil || port == 0 {
		return Address{}, fmt.Errorf(`%.80q needs a port from 1 to 65535, as in "%s://192.168.1.50:4001"`, text, u.Scheme)
	}
	return Address{net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.FormatUint(port, 10)), u.Scheme == schemeRTU}, nil
}

func (a Address) String() string {
	if a.RTU {
		return schemeRTU + "://" + a.HostPort
	}
	return schemeTCP + "://" + a.HostPort
}
