package proxy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Cluster describes the traffic that must not go to the proxy. Every field is
// optional, and the order within a field does not matter.
type Cluster struct {
	// Names are hosts as URLs spell them: nodes, the load balancer, the API
	// server, a registry. A leading dot means a domain's subdomains. Addresses
	// and ranges are taken too, and so are URLs, of which the host counts.
	Names []string
	// Addrs are single addresses, such as the nodes'. They are listed even if a
	// subnet holds them, for the clients that do not understand ranges.
	Addrs []netip.Addr

	// Subnets are the nodes' networks, and any other range.
	Subnets []netip.Prefix
	// PodSubnets are the ranges of pod addresses.
	PodSubnets []netip.Prefix
	// ServiceSubnets are the ranges of Service addresses. The first address of
	// each is listed on its own too: it is the API server's, seen from a pod.
	ServiceSubnets []netip.Prefix

	// Domain is the cluster's DNS domain. It defaults to "cluster.local".
	Domain string

	// Clients are the clients that will read the list. Naming them lets the list
	// hold what suits them but harms others, and keeps an audit to them. The
	// default is every client that reads NO_PROXY.
	Clients []Client
	// RangesOnly leaves out the addresses that a subnet holds, so that the list
	// stays the same when a node joins. [Env.Audit] says whom that leaves out.
	RangesOnly bool
}

// A role says what an entry is there for.
type role string

const (
	roleLoopback role = "loopback"
	roleDomain   role = "Service names"
	roleName     role = "the cluster's hosts"
	roleAddr     role = "the cluster's addresses"
	roleNodes    role = "the nodes' network"
	roleServices role = "Service addresses"
	rolePods     role = "pod addresses"
)

// A need is an entry that a cluster's list should have.
type need struct {
	entry
	role role
}

func (n need) reach() reach {
	switch {
	case n.subnet.IsValid() && n.subnet.Addr().Is6():
		return ranges6
	case n.subnet.IsValid():
		return ranges4
	case n.addr.Is6():
		return addrs6
	}
	return names
}

// needs returns c's entries in their one order: loopback, domains, names,
// addresses, ranges.
func (c Cluster) needs() ([]need, error) {
	for _, client := range c.Clients {
		if _, err := (Env{}).view(client); err != nil {
			return nil, err
		}
	}
	domain, ok := parseEntry(cmp.Or(strings.Trim(unwrap(c.Domain), "."), "cluster.local"))
	if !ok || domain.name == "" {
		return nil, fmt.Errorf("%s is not a DNS domain", quote(c.Domain))
	}
	hosts, addrs, subnets, err := c.sortNames()
	if err != nil {
		return nil, err
	}
	for _, p := range c.ServiceSubnets {
		if p = unmapPrefix(p); p.Contains(p.Addr().Next()) {
			addrs = append(addrs, p.Addr().Next())
		}
	}
	slices.Sort(hosts)
	slices.SortFunc(addrs, netip.Addr.Compare)

	var all []need
	seen := make(map[entry]bool)
	add := func(r role, e entry) {
		if !seen[e] {
			seen[e] = true
			all = append(all, need{e, r})
		}
	}
	add(roleLoopback, entry{name: "localhost"})
	add(roleLoopback, entry{addr: netip.AddrFrom4([4]byte{127, 0, 0, 1})})
	if c.wantsLoopback6(addrs, subnets) {
		add(roleLoopback, entry{addr: netip.IPv6Loopback()})
	}
	// Programs spell a Service's name in all three ways, and nobody resolves a
	// name before holding it against the list.
	for _, name := range []string{".svc", "." + domain.name, "." + domain.name + "."} {
		add(roleDomain, entry{name: name})
	}
	for _, name := range hosts {
		add(roleName, entry{name: name})
	}
	for _, a := range addrs {
		add(roleAddr, entry{addr: a})
	}
	for _, group := range []struct {
		role    role
		subnets []netip.Prefix
	}{{roleNodes, subnets}, {roleServices, c.ServiceSubnets}, {rolePods, c.PodSubnets}} {
		for _, p := range coalesce(group.subnets) {
			add(group.role, entry{subnet: p})
		}
	}
	return all, nil
}

// sortNames parts c.Names by kind, and adds c.Addrs and c.Subnets.
func (c Cluster) sortNames() (hosts []string, addrs []netip.Addr, subnets []netip.Prefix, err error) {
	subnets = slices.Clone(c.Subnets)
	for _, a := range c.Addrs {
		if a.IsValid() {
			addrs = append(addrs, a.Unmap().WithZone(""))
		}
	}
	for _, name := range c.Names {
		words, err := ParseList(name)
		if err != nil {
			return nil, nil, nil, err
		}
		for _, word := range words {
			switch e, ok := parseHost(word); {
			case !ok:
				return nil, nil, nil, fmt.Errorf("%s is not a host name, an address or a subnet", quote(word))
			case e.subnet.IsValid():
				subnets = append(subnets, e.subnet)
			case e.addr.IsValid():
				addrs = append(addrs, e.addr)
			default:
				hosts = append(hosts, e.name)
			}
		}
	}
	return hosts, addrs, subnets, nil
}

// wantsLoopback6 weighs "::1", which sends 192.168.1.1 direct in Ruby and
// 2001:db8::1 in requests. It is worth that only to a cluster with IPv6.
func (c Cluster) wantsLoopback6(addrs []netip.Addr, subnets []netip.Prefix) bool {
	if len(c.Clients) > 0 && !slices.Contains(c.Clients, Ruby) && !slices.Contains(c.Clients, PythonRequests) {
		return true
	}
	is6 := func(p netip.Prefix) bool { return unmapPrefix(p).Addr().Is6() }
	return slices.ContainsFunc(addrs, netip.Addr.Is6) ||
		slices.ContainsFunc(slices.Concat(subnets, c.PodSubnets, c.ServiceSubnets), is6)
}

// readers returns the clients that the list is for.
func (c Cluster) readers() []Client {
	return slices.DeleteFunc(Clients(), func(client Client) bool {
		if len(c.Clients) == 0 {
			return client == BusyBoxWget || client == Java
		}
		return !slices.Contains(c.Clients, client)
	})
}

// spell returns the list entries for needs.
func (c Cluster) spell(needs []need) List {
	// urllib matches an IPv6 address only in brackets, which stop httpx at start-up.
	brackets := slices.Contains(c.Clients, PythonUrllib)
	l := make(List, 0, len(needs))
	for _, n := range needs {
		l = append(l, n.String())
		if brackets && n.addr.Is6() {
			l = append(l, "["+n.String()+"]")
		}
	}
	return l
}
