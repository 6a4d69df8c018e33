package proxy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// maxList is the longest list with which Linux starts a process: a variable
// may have 128 KiB, with its name and final NUL.
const maxList = 128<<10 - len("NO_PROXY=") - 1

// Bypass returns e with a list that sends c's traffic direct, and with every
// variable in the form that [Env.Environ] describes. The user's entries come
// first, in their order. The result depends neither on the order within c nor
// on how often Bypass is applied. With no proxy set, [Env.NoProxy] still has the
// list, but [Env.Environ] has nothing to hand on.
//
// A list over 128 KiB would keep Linux from starting a process. Bypass then
// leaves out those of c's entries that others cover; if that is not enough, the
// error wraps [ErrTooLarge]. It also fails for a name in c that is not a host.
func (e Env) Bypass(c Cluster) (Env, error) {
	if err := e.err(); err != nil {
		return Env{}, err
	}
	needs, err := c.needs()
	if err != nil {
		return Env{}, err
	}
	own := e.NoProxy()
	if c.RangesOnly {
		needs = withoutCoveredAddrs(needs, nil)
	}
	s := e.settings()
	for _, fold := range []func([]need, List) []need{nil, withoutCoveredNames, withoutCoveredAddrs, withAddrsAsRanges} {
		if fold != nil {
			needs = fold(needs, own)
		}
		if s.NoProxy = Merge(own, c.spell(needs)).join(); len(s.NoProxy) <= maxList {
			return e.with(s), nil
		}
	}
	return Env{}, fmt.Errorf("NO_PROXY would be %w: %d bytes, and Linux starts no process with a variable over 128 KiB; "+
		"list the nodes' domain (such as .nodes.example.com) and network in place of each node", ErrTooLarge, len(s.NoProxy))
}

// coverage indexes the domains and ranges of needs and own, as every client
// that has them reads them.
func coverage(needs []need, own List) *index {
	x := new(index)
	add := func(e entry) {
		if e.subnet.IsValid() {
			x.addSubnet(e.subnet, e.String())
		} else if e.name != "" {
			x.addTail("."+strings.TrimPrefix(e.name, "."), e.name)
		}
	}
	for _, n := range needs {
		add(n.entry)
	}
	for _, s := range own {
		if e, ok := parseEntry(s); ok && strings.EqualFold(e.String(), s) {
			add(e)
		}
	}
	x.seal()
	return x
}

// withoutCoveredNames changes no client's routes.
func withoutCoveredNames(needs []need, own List) []need {
	x := coverage(needs, own)
	return slices.DeleteFunc(needs, func(n need) bool {
		return n.role == roleName && x.findName(strings.TrimPrefix(n.name, ".")) != ""
	})
}

// withoutCoveredAddrs costs the clients without ranges those addresses. It
// keeps the API server's Service address, which never changes.
func withoutCoveredAddrs(needs []need, own List) []need {
	x := coverage(needs, own)
	keep := make(map[netip.Addr]bool)
	for _, n := range needs {
		if n.role == roleServices {
			keep[n.subnet.Addr().Next()] = true
		}
	}
	return slices.DeleteFunc(needs, func(n need) bool {
		return n.role == roleAddr && !keep[n.addr] && x.findAddr(n.addr) != ""
	})
}

// withAddrsAsRanges writes runs of addresses as the ranges that hold exactly them.
func withAddrsAsRanges(needs []need, _ List) []need {
	var singles []netip.Prefix
	needs = slices.DeleteFunc(needs, func(n need) bool {
		if n.role == roleAddr {
			singles = append(singles, netip.PrefixFrom(n.addr, n.addr.BitLen()))
		}
		return n.role == roleAddr
	})
	for _, p := range coalesce(singles) {
		if p.IsSingleIP() {
			needs = append(needs, need{entry{addr: p.Addr()}, roleAddr})
		} else {
			needs = append(needs, need{entry{subnet: p}, roleNodes})
		}
	}
	return needs
}
