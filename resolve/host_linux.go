package resolve

import (
	"encoding/binary"
	"net/netip"
	"syscall"
)

// dump returns the kernel's messages of one kind, each with its attributes.
func dump(request int, visit func(header []byte, attrs map[uint16][]byte)) error {
	data, err := syscall.NetlinkRIB(request, syscall.AF_UNSPEC)
	if err != nil {
		return err
	}
	messages, err := syscall.ParseNetlinkMessage(data)
	if err != nil {
		return err
	}
	for _, m := range messages {
		if list, err := syscall.ParseNetlinkRouteAttr(&m); err == nil {
			attrs := make(map[uint16][]byte)
			for _, a := range list {
				attrs[a.Attr.Type] = a.Value
			}
			visit(m.Data, attrs)
		}
	}
	return nil
}

func number(b []byte) uint32 {
	if len(b) < 4 {
		return 0
	}
	return binary.NativeEndian.Uint32(b)
}

// readRoutes returns the unicast routes of the main table.
func readRoutes(names map[int]string) ([]Route, error) {
	const family, length, table, kind = 0, 1, 4, 7 // offsets in struct rtmsg
	var routes []Route
	err := dump(syscall.RTM_GETROUTE, func(header []byte, attrs map[uint16][]byte) {
		if header[table] != syscall.RT_TABLE_MAIN || header[kind] != syscall.RTN_UNICAST {
			return
		}
		to, ok := netip.AddrFromSlice(attrs[syscall.RTA_DST])
		if !ok {
			if to = netip.IPv4Unspecified(); header[family] == syscall.AF_INET6 {
				to = netip.IPv6Unspecified()
			}
		}
		index := number(attrs[syscall.RTA_OIF])
		if hops := attrs[syscall.RTA_MULTIPATH]; len(hops) >= syscall.SizeofRtNexthop {
			index = number(hops[4:]) // the first hop's
		}
		source, _ := netip.AddrFromSlice(attrs[syscall.RTA_PREFSRC])
		routes = append(routes, Route{netip.PrefixFrom(to, int(header[length])), names[int(index)], number(attrs[syscall.RTA_PRIORITY]), source})
	})
	return routes, err
}

func temporaryAddrs() map[netip.Addr]bool {
	const family, flags = 0, 2 // offsets in struct ifaddrmsg
	temporary := make(map[netip.Addr]bool)
	_ = dump(syscall.RTM_GETADDR, func(header []byte, attrs map[uint16][]byte) { // without it, none is marked
		passing := byte(syscall.IFA_F_DEPRECATED | syscall.IFA_F_DADFAILED)
		if header[family] == syscall.AF_INET6 {
			passing |= syscall.IFA_F_TEMPORARY // in IPv4 that bit means "secondary"
		}
		if a, ok := netip.AddrFromSlice(attrs[syscall.IFA_ADDRESS]); ok && header[flags]&passing != 0 {
			temporary[a] = true
		}
	})
	return temporary
}
