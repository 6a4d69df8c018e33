package proxy

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// A target is the part of a URL that routing depends on.
type target struct {
	scheme    string
	authority string     // host and port as written, with brackets
	host      string     // as written, without brackets
	port      string     // as written; may be empty
	addr      netip.Addr // host, if it is an address
	resolved  netip.Addr // addr, or what host resolves to if that is known
}

func targetOf(u *url.URL) target {
	t := target{scheme: u.Scheme, authority: u.Host, host: u.Host}
	i := len(t.host) - 1
	for i >= 0 && isDigit(t.host[i]) {
		i--
	}
	if i >= 0 && t.host[i] == ':' {
		t.host, t.port = t.host[:i], t.host[i+1:]
	}
	if n := len(t.host); n > 1 && t.host[0] == '[' && t.host[n-1] == ']' {
		t.host = t.host[1 : n-1]
	}
	t.addr, _ = parseAddr(t.host)
	return t
}

// name returns the host in lower-case ASCII.
func (t *target) name() string {
	for i := 0; i < len(t.host); i++ {
		if c := t.host[i]; c-'A' < 26 || c >= 0x80 {
			return strings.ToLower(toASCII(t.host))
		}
	}
	return t.host
}

// looksNumeric reports whether the host may be an address with leading zeros.
func (t *target) looksNumeric() bool {
	return !t.addr.IsValid() && t.host != "" && isDigit(t.host[0]) && isDigit(t.host[len(t.host)-1])
}

// bracketed returns the host as it stands in the URL.
func (t *target) bracketed() string {
	if strings.HasPrefix(t.authority, "[") && len(t.authority) >= len(t.host)+2 {
		return t.authority[:len(t.host)+2]
	}
	return t.host
}

func (t *target) effectivePort() string {
	if t.port != "" {
		return t.port
	}
	return defaultPort(t.scheme)
}

func defaultPort(scheme string) string {
	switch scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	}
	return "1080"
}

// A view is an environment as one client has understood it.
type view struct {
	http, https Route // for a host that is no exception

	listVariable string
	list         index
	// find returns the entry of list that sends t direct.
	find func(list *index, t target) string
	// override, if set, may decide before the list is read.
	override func(t target) (Route, bool)
	// underCGI says that Go's override also fails every http URL.
	underCGI bool
}

func (v *view) forScheme(scheme string) *Route {
	switch scheme {
	case "https":
		return &v.https
	case "http":
		return &v.http
	}
	return nil
}

func (v *view) route(t target) Route {
	r := v.forScheme(t.scheme)
	if r == nil {
		return Route{}
	}
	if r.Via == "" && r.Err == nil {
		return *r
	}
	if v.override != nil {
		if r, ok := v.override(t); ok {
			return r
		}
	}
	if entry := v.find(&v.list, t); entry != "" {
		return Route{Variable: v.listVariable, Entry: entry}
	}
	return *r
}

// usesProxy reports whether any request of this client's goes to a proxy.
func (v *view) usesProxy() bool { return v.http.Via != "" || v.https.Via != "" }

const loopbackNote = "it never sends loopback to a proxy"

// A urlRule is what a client demands of a proxy's URL, beyond a host.
type urlRule struct {
	schemes      string // those it knows, between spaces; "-" stands for none
	port         string // its default for an http proxy, if not 80
	bareUserinfo bool   // it takes user:password@host without a scheme
	lowerScheme  bool   // it takes the scheme in lower case only
	badPassword  string // what it cannot take unescaped in a password
}

// route returns the route through the proxy that v names.
func (rule urlRule) route(v variable) Route {
	if v.value == "" {
		return Route{}
	}
	p := splitURL(v.value)
	scheme := p.scheme
	if scheme == "" {
		scheme = "-"
	}
	switch {
	case unwrap(v.value) != v.value:
		return refuse(v, "has blanks or quotes around it")
	case !p.valid():
		return refuse(v, "is not a URL")
	case p.scheme == "" && (!strings.Contains(rule.schemes, " - ") || p.userinfo != "" && !rule.bareUserinfo):
		return refuse(v, "has no scheme")
	case !strings.Contains(rule.schemes, " "+scheme+" "), rule.lowerScheme && !strings.HasPrefix(v.value, p.scheme):
		return refuse(v, "has a scheme that it does not know")
	case strings.ContainsAny(strings.TrimSuffix(p.userinfo, "@"), rule.badPassword):
		return refuse(v, "has an unescaped password")
	}
	host, port := p.hostPort()
	if port == "" {
		if port = rule.port; p.scheme != "" && p.scheme != "http" {
			port = defaultPort(p.scheme)
		} else if port == "" {
			port = "80"
		}
	}
	return Route{Via: net.JoinHostPort(host, port), Variable: v.name}
}

func refuse(v variable, why string) Route {
	return Route{Variable: v.name, Err: errors.New(v.name + " " + why)}
}
