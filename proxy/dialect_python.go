package proxy

import (
	"net/netip"
	"strconv"
	"strings"
)

// pythonVariable finds a variable as urllib's getproxies does: in any letter
// case, but one that ends in "_proxy" has the last word, even if it is empty.
func pythonVariable(vars variables, lower string) variable {
	var found variable
	if lower != httpProxy || !vars.has(cgiMarker) {
		for _, v := range vars {
			if strings.EqualFold(v.name, lower) && v.value != "" {
				found = v
			}
		}
	}
	for _, v := range vars {
		if strings.EqualFold(v.name, lower) && strings.HasSuffix(v.name, "_proxy") {
			found = v
		}
	}
	return found
}

func readUrllib(vars variables) *view {
	rule := urlRule{schemes: " - http https ", bareUserinfo: true}
	plain, secure := pythonVariable(vars, httpProxy), pythonVariable(vars, httpsProxy)
	// Its port parser overlooks blanks, and for a tunnel it ignores the scheme.
	plain.value = strings.TrimRight(plain.value, cSpace)
	secure.value = strings.Trim(secure.value, cSpace)
	list := pythonVariable(vars, noProxy)
	v := &view{
		http:         rule.route(plain),
		https:        rule.route(secure),
		listVariable: list.name,
		find: func(list *index, t target) string {
			return findEither(list, strings.ToLower(t.bracketed()), strings.ToLower(t.authority))
		},
	}
	addUrllibList(&v.list, list.value)
	return v
}

func addUrllibList(list *index, value string) {
	if value == "*" {
		list.all = "*"
	}
	for _, e := range strings.Split(value, ",") {
		e = strings.TrimSpace(e)
		list.addDomain(strings.ToLower(strings.TrimLeft(e, ".")), e)
	}
}

func findEither(list *index, a, b string) string {
	if e := list.findName(a); e != "" || a == b {
		return e
	}
	return list.findName(b)
}

// readRequests makes a check of its own, and then urllib's without the port.
func readRequests(vars variables) *view {
	rule := urlRule{schemes: " - http https socks4 socks4a socks5 socks5h ", badPassword: "/?#"}
	proxyFor := func(lower string) Route {
		v := pythonVariable(vars, lower)
		if v.value == "" {
			v = pythonVariable(vars, allProxy)
		}
		return rule.route(v)
	}
	list := vars.first(noProxy, "NO_PROXY")
	v := &view{http: proxyFor(httpProxy), https: proxyFor(httpsProxy), listVariable: list.name, find: findRequests}
	for _, e := range fieldsBy(strings.ReplaceAll(list.value, " ", ""), ",") {
		v.list.addTail(e, e)
		if a, ok := parseAddr(e); ok && a.Is4() {
			v.list.addAddr(a, e)
		} else if p, ok := parseRequestsSubnet(e); ok {
			v.list.addSubnet(p, e)
		}
	}

	var urllib index
	second := pythonVariable(vars, noProxy)
	addUrllibList(&urllib, second.value)
	v.list.all = urllib.all
	v.override = func(t target) (Route, bool) {
		host := t.name()
		bare := host
		if i := strings.LastIndexByte(host, ':'); i >= 0 && leadingDigits(host[i+1:]) == host[i+1:] {
			bare = host[:i] // the end of an IPv6 address passes for a port
		}
		e := findEither(&urllib, bare, host)
		return Route{Variable: second.name, Entry: e}, e != ""
	}
	return v
}

func findRequests(list *index, t target) string {
	if t.addr.Is4() {
		return list.findAddr(t.addr)
	}
	host := t.name()
	if e := list.findName(host); e != "" || t.port == "" {
		return e
	}
	return list.findName(host + ":" + t.port)
}

// parseRequestsSubnet reads the address as C's inet_aton does: a leading zero
// means octal, and the last number fills all the bytes that are left.
func parseRequestsSubnet(s string) (netip.Prefix, bool) {
	addr, length, _ := strings.Cut(s, "/")
	bits, err := strconv.Atoi(strings.TrimSpace(length))
	fields := strings.Split(addr, ".")
	if err != nil || bits < 1 || bits > 32 || len(fields) > 4 {
		return netip.Prefix{}, false
	}
	var b [4]byte
	for i, field := range fields {
		size := 1
		if i == len(fields)-1 {
			size = len(b) - i
		}
		n, err := strconv.ParseUint(field, 0, 8*size)
		if err != nil {
			return netip.Prefix{}, false
		}
		for j := i + size - 1; j >= i; j, n = j-1, n>>8 {
			b[j] = byte(n & 0xff)
		}
	}
	return netip.PrefixFrom(netip.AddrFrom4(b), bits), true
}
