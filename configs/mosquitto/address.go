package mosquitto

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// addresses returns all that a listener binds.
func (t *translation) addresses(l *scope, opener *option) (addresses []string) {
	source, bound := cmp.Or(l.take("listener"), l.take("port")), l.take("bind_address")
	port, host := "1883", ""
	if source != nil {
		port, host = cutWord(source.value)
	}
	if bound != nil {
		host = bound.value
	}
	if host = firstWord(host); strings.HasPrefix(host, "#") {
		host = ""
	}
	number, err := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || number == 0 && host == "":
		t.refuse(source, "a port, and optionally an address")
	case number == 0:
		return []string{"unix:" + source.locate(host)}
	case opener == nil:
		host = "localhost"
	}
	for _, host := range hosts(l, host, cmp.Or(bound, source)) {
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses
}

// hosts returns at least one. Where Mosquitto binds both IPv4 and IPv6, Limpet
// needs a listener for each.
func hosts(l *scope, host string, source *option) []string {
	var domain string
	if o := l.take("socket_domain"); o != nil {
		domain = strings.ToLower(firstWord(o.value))
	}
	device := l.take("bind_interface")
	switch {
	case device != nil && host == "":
		return interfaceHosts(device, device.value, domain)
	case host == "":
		return []string{map[string]string{"ipv4": "0.0.0.0", "ipv6": "::"}[domain]}
	case strings.EqualFold(host, "localhost"):
		return loopbackHosts(domain)
	}
	if _, err := net.InterfaceByName(host); err == nil {
		return interfaceHosts(source, host, domain)
	}
	return []string{host}
}

func loopbackHosts(domain string) []string {
	all, _ := net.InterfaceAddrs() // Without the list, IPv4 alone is the safe guess.
	switch {
	case domain == "ipv6":
		return []string{"::1"}
	case domain != "ipv4" && slices.Contains(ips(all), netip.IPv6Loopback()):
		return []string{"127.0.0.1", "::1"}
	default:
		return []string{"127.0.0.1"}
	}
}

// interfaceHosts returns the address that an interface has now. It prefers IPv4,
// as a machine's IPv6 addresses come and go, and Limpet cannot bind one that has gone.
func interfaceHosts(o *option, name, domain string) []string {
	var all []net.Addr
	if device, err := net.InterfaceByName(name); err == nil {
		if device.Flags&net.FlagLoopback != 0 {
			return loopbackHosts(domain)
		}
		all, _ = device.Addrs() // It then has none that can be used.
	}
	usable := slices.DeleteFunc(ips(all), func(ip netip.Addr) bool {
		return ip.IsLinkLocalUnicast() || domain == "ipv4" && ip.Is6() || domain == "ipv6" && ip.Is4()
	})
	if len(usable) == 0 {
		o.block("this machine has no address on that interface; import when it is up, or give the listener its IP address")
		return []string{"127.0.0.1"}
	}
	host := usable[max(slices.IndexFunc(usable, netip.Addr.Is4), 0)].String()
	o.note = "Limpet binds to addresses, so the interface must keep " + host
	return []string{host}
}

func ips(all []net.Addr) (ips []netip.Addr) {
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}
