package resolve

import (
	"net"
	"net/netip"
)

// LocalAddrs returns the addresses of this machine's running interfaces, each
// with the length of its subnet, for [Facts.Local] and [SANs.With]. It leaves
// out link-local ones, and returns none if the system does not tell.
func LocalAddrs() []netip.Prefix {
	all, _ := net.Interfaces()
	var local []netip.Prefix
	for _, iface := range all {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		for _, p := range addrsOf(iface) {
			if !p.Addr().IsLinkLocalUnicast() {
				local = append(local, p)
			}
		}
	}
	return local
}

func addrsOf(iface net.Interface) []netip.Prefix {
	addrs, _ := iface.Addrs() // it may have gone meanwhile
	var prefixes []netip.Prefix
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			prefixes = append(prefixes, p)
		}
	}
	return prefixes
}
