package proxy

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

func readGo(vars variables) *view {
	list := vars.first("NO_PROXY", noProxy)
	v := &view{
		http:         goProxy(vars.first("HTTP_PROXY", httpProxy)),
		https:        goProxy(vars.first("HTTPS_PROXY", httpsProxy)),
		listVariable: list.name,
		find:         func(list *index, t target) string { return findGo(list, &t) },
	}
	var cgi error
	if v.underCGI = vars.first(cgiMarker).value != ""; v.underCGI {
		cgi = errors.New("it distrusts HTTP_PROXY when REQUEST_METHOD is set, and fails every http URL")
	}
	v.override = func(t target) (Route, bool) {
		if cgi != nil && t.scheme == "http" {
			return Route{Variable: cgiMarker, Err: cgi}, true
		}
		if goExempts(&t) {
			return Route{note: loopbackNote}, true
		}
		return Route{}, false
	}
	for _, e := range strings.Split(list.value, ",") {
		addGoEntry(&v.list, strings.TrimSpace(e))
	}
	return v
}

func addGoEntry(list *index, entry string) {
	s := strings.ToLower(entry)
	if s == "*" {
		list.all = entry
		return
	}
	if p, ok := parseGoSubnet(s); ok {
		list.addSubnet(p, entry)
		return
	}
	if host, port, err := net.SplitHostPort(s); err == nil {
		s, list = host, list.forPort(port)
	}
	if a, ok := parseAddr(s); ok && a.Zone() == "" {
		list.addAddr(a.Unmap(), entry)
		return
	}
	if strings.HasPrefix(s, "*.") {
		s = s[1:]
	}
	if s != "" {
		list.addName(toASCII(s), entry)
	}
}

// parseGoSubnet reads a range as package net does, which takes "/08".
func parseGoSubnet(s string) (netip.Prefix, bool) {
	if !strings.Contains(s, "/") {
		return netip.Prefix{}, false
	}
	_, n, err := net.ParseCIDR(s)
	if err != nil {
		return netip.Prefix{}, false
	}
	a, _ := netip.AddrFromSlice(n.IP)
	bits, _ := n.Mask.Size()
	return unmapPrefix(netip.PrefixFrom(a, bits)), true
}

func goExempts(t *target) bool { return t.host == "localhost" || t.addr.IsLoopback() }

func findGo(list *index, t *target) string {
	var forPort *index
	if list.ports != nil {
		forPort = list.ports[t.effectivePort()]
	}
	if t.addr.IsValid() {
		a := t.addr.Unmap()
		if e := list.findAddr(a); e != "" || forPort == nil {
			return e
		}
		return forPort.findAddr(a)
	}
	name := t.name()
	if e := list.findName(name); e != "" || forPort == nil {
		return e
	}
	return forPort.findName(name)
}

// goProxy follows net/http, which retries a URL with "http://" before it and
// ignores one that it still cannot parse.
func goProxy(v variable) Route {
	if v.value == "" {
		return Route{}
	}
	u, err := url.Parse(v.value)
	if err != nil || u.Scheme == "" || u.Host == "" {
		if retried, retryErr := url.Parse("http://" + v.value); retryErr == nil {
			u, err = retried, nil
		}
	}
	if err != nil {
		return Route{Variable: v.name, note: "it cannot parse " + v.name + ", and silently goes direct"}
	}
	// After a bare '/', '?' or '#' in a password, what Go takes for the host is
	// the user's name and half the password.
	meant := splitURL(v.value)
	if !meant.valid() || !strings.EqualFold(u.Host, meant.host) {
		return refuse(v, "is not a URL that it can use")
	}
	port := u.Port()
	if port == "" {
		port = defaultPort(u.Scheme)
	}
	return Route{Via: net.JoinHostPort(u.Hostname(), port), Variable: v.name, url: u}
}

// readClientGo adds the check that apimachinery makes before it asks net/http:
// the ranges again, this time with leading zeros allowed.
func readClientGo(vars variables) *view {
	v := readGo(vars)
	var ranges index
	sloppy := false
	for _, e := range strings.Split(vars.first("NO_PROXY", noProxy).value, ",") {
		if addr, bits, ok := strings.Cut(e, "/"); ok {
			addr = dropLeadingZeros(addr)
			if p, ok := parseGoSubnet(addr + "/" + bits); ok {
				ranges.addSubnet(p, e)
				v.list.addSubnet(p, e)
				sloppy = true
			}
		}
	}
	if !sloppy {
		return v
	}
	ranges.seal()
	// An ordinary address is found in v.list too, so only one with leading
	// zeros, or one that net/http would fail under CGI, needs the early check.
	netHTTP := v.override
	v.override = func(t target) (Route, bool) {
		var a netip.Addr
		if v.underCGI && t.addr.Zone() == "" {
			a = t.addr
		}
		if t.looksNumeric() {
			a, _ = parseAddr(dropLeadingZeros(t.host))
		}
		if e := ranges.findAddr(a.Unmap()); e != "" {
			return Route{Variable: v.listVariable, Entry: e}, true
		}
		return netHTTP(t)
	}
	return v
}

// dropLeadingZeros turns 010.001.0.0 into 10.1.0.0, and fd00:00010:: into fd00:10::.
func dropLeadingZeros(addr string) string {
	var b strings.Builder
	for {
		end := strings.IndexAny(addr, ".:")
		if end < 0 {
			end = len(addr)
		}
		field := addr[:end]
		if _, err := strconv.ParseUint(field, 16, 16); err == nil {
			field = strings.TrimLeft(field[:end-1], "0") + field[end-1:]
		}
		b.WriteString(field)
		if end == len(addr) {
			return b.String()
		}
		b.WriteByte(addr[end])
		addr = addr[end+1:]
	}
}
