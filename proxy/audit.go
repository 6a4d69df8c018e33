package proxy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/clusterreach/clusterreach"
)

// Audit returns what e gets wrong for c, worst first: faults in the variables
// and in the list's entries, traffic of c's that some client still sends to the
// proxy, and what no list can tell that client. It returns nil if no proxy is
// set.
func (e Env) Audit(c Cluster) clusterreach.Findings {
	needs, err := c.needs()
	if err == nil {
		err = e.err()
	}
	if err != nil {
		return clusterreach.Findings{{Severity: clusterreach.Error, Code: "bad-input", Message: err.Error(), Fix: "correct it and ask again"}}
	}
	if !e.Enabled() {
		return nil
	}
	readers := c.readers()
	return slices.Concat(
		e.auditVariables(readers),
		e.auditCoverage(c, needs),
		e.auditList(readers),
		auditShortNames(e.NoProxy(), needs),
		e.auditLimits(c, needs),
	).Sorted()
}

// Missing returns the entries that e's list lacks for c: those that would take
// some client's traffic off the proxy. It is empty if no proxy is set, and if
// [Env.Bypass] would fail.
func (e Env) Missing(c Cluster) List {
	needs, err := c.needs()
	if err != nil {
		return nil
	}
	var missing []need
	for _, g := range e.gaps(c, needs) {
		missing = append(missing, g.need)
	}
	return c.spell(missing)
}

// A gap is a need that an entry would meet for some clients, and none does.
type gap struct {
	need
	clients []Client
}

func (e Env) gaps(c Cluster, needs []need) []gap {
	if c.RangesOnly {
		needs = withoutCoveredAddrs(slices.Clone(needs), nil)
	}
	readers := c.readers()
	star := e.NoProxy().isStar()
	var gaps []gap
	for _, n := range needs {
		g := gap{need: n}
		for _, client := range readers {
			if c.canSay(client, n, star) && e.proxies(client, n.entry) {
				g.clients = append(g.clients, client)
			}
		}
		if g.clients != nil {
			gaps = append(gaps, g)
		}
	}
	return gaps
}

// canSay reports whether Bypass can make client's list cover n.
func (c Cluster) canSay(client Client, n need, star bool) bool {
	switch {
	case star && (client == Wget || client == Ruby):
		return false
	case client == PythonUrllib && n.reach() == addrs6:
		return slices.Contains(c.Clients, PythonUrllib)
	}
	return client.reaches(n.reach())
}

// proxies reports whether client sends anything that n stands for to a proxy.
func (e Env) proxies(client Client, n entry) bool {
	v, err := e.view(client)
	if err != nil || !v.usesProxy() {
		return false
	}
	host := n.String()
	switch {
	case n.subnet.IsValid() && client == Java:
		return e.proxies(client, entry{addr: n.subnet.Addr()}) || e.proxies(client, entry{addr: lastAddr(n.subnet)})
	case n.subnet.IsValid():
		return !v.list.covers(n.subnet)
	case n.addr.Is6():
		host = "[" + host + "]"
	case strings.HasPrefix(host, "."):
		host = "name.namespace" + host
	}
	// An entry for one port does not cover a host, so ask for a port that none has.
	return e.Route(client, &url.URL{Scheme: "https", Host: host + ":1"}).Via != "" ||
		e.Route(client, &url.URL{Scheme: "http", Host: host + ":1"}).Via != ""
}

// auditCoverage reports the gaps, one finding for each role.
func (e Env) auditCoverage(c Cluster, needs []need) clusterreach.Findings {
	var findings clusterreach.Findings
	gaps := e.gaps(c, needs)
	for len(gaps) > 0 {
		r := gaps[0].role
		var missing []need
		affected := make(map[Client]bool)
		for ; len(gaps) > 0 && gaps[0].role == r; gaps = gaps[1:] {
			missing = append(missing, gaps[0].need)
			for _, client := range gaps[0].clients {
				affected[client] = true
			}
		}
		clients := slices.DeleteFunc(c.readers(), func(client Client) bool { return !affected[client] })
		able := slices.DeleteFunc(c.readers(), func(client Client) bool {
			v, _ := e.view(client)
			return !affected[client] && (!v.usesProxy() || !c.canSay(client, missing[0], false))
		})
		// A cluster is written in Go: if Go is served, the cluster itself works.
		severity, consequence := clusterreach.Warning, ""
		if affected[Go] || affected[ClientGo] {
			severity, consequence = clusterreach.Error, consequences[r]
		}
		entries := c.spell(missing)
		findings = append(findings, clusterreach.Finding{
			Severity: severity,
			Code:     "no-proxy-missing",
			Message:  fmt.Sprintf("requests to %s (%s) go to the proxy from %s%s", r, some(entries, ", "), who(clients, able), consequence),
			Fix:      "add " + some(entries, ",") + " to NO_PROXY and no_proxy",
		})
	}
	return findings
}

var consequences = map[role]string{
	roleDomain:   ", which breaks webhooks and calls between pods",
	roleName:     ", which keeps kubectl and the kubelets from the API server",
	roleAddr:     ", which breaks calls to the API server and the kubelets",
	roleNodes:    ", which breaks joining a node, kubectl logs and kubectl exec",
	roleServices: ", which breaks pods' calls to the API server, and webhooks",
	rolePods:     ", which breaks aggregated APIs and the scraping of metrics",
}

// auditLimits reports what stays with the proxy whatever the list says.
func (e Env) auditLimits(c Cluster, needs []need) clusterreach.Findings {
	var findings clusterreach.Findings
	note := func(message, fix string) {
		findings = append(findings, clusterreach.Finding{Severity: clusterreach.Note, Code: "client-limit", Message: message, Fix: fix})
	}
	readers := c.readers()
	// unserved returns the clients that cannot be told of some need of a kind.
	unserved := func(kind reach) []Client {
		return slices.DeleteFunc(slices.Clone(readers), func(client Client) bool {
			return !client.reaches(names) || !slices.ContainsFunc(needs, func(n need) bool {
				return n.reach() == kind && !c.canSay(client, n, false) && e.proxies(client, n.entry)
			})
		})
	}
	const listThem = "list the single addresses that they use"
	if clients := unserved(ranges4); len(clients) > 0 {
		note("IPv4 ranges mean nothing to "+who(clients, nil)+": only the addresses listed one by one go direct", listThem)
	}
	if clients := unserved(ranges6); len(clients) > 0 {
		note("IPv6 ranges mean nothing to "+who(clients, nil), listThem)
	}
	if clients := unserved(addrs6); len(clients) > 0 {
		note("bare IPv6 addresses mean nothing to "+who(clients, nil),
			"use host names; for python-urllib, name it as a client to get addresses in brackets too")
	}
	busybox := len(c.Clients) == 0 || slices.Contains(c.Clients, BusyBoxWget)
	if v, err := e.view(BusyBoxWget); err == nil && busybox && v.usesProxy() {
		note("busybox-wget reads no list, and sends everything to the proxy", "run it with -Y off")
	}
	if v, err := e.view(Java); err == nil && slices.Contains(c.Clients, Java) && !v.usesProxy() {
		note("java ignores the proxy variables, and sends everything direct", "if it needs the proxy, put the java format in JAVA_TOOL_OPTIONS")
	}
	return findings
}

// who names some clients out of all.
func who(clients, all []Client) string {
	if len(clients) > 1 && len(clients) == len(all) {
		return "every client"
	}
	s := make([]string, len(clients))
	for i, c := range clients {
		s[i] = string(c)
	}
	if n := len(s) - 1; n > 0 {
		return strings.Join(s[:n], ", ") + " and " + s[n]
	}
	return strings.Join(s, "")
}

// some joins the first few items, so that a message stays a line.
func some(items []string, separator string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], separator), len(items)-most)
}
