package proxy

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

func readRuby(vars variables) *view {
	rule := urlRule{schemes: " http https ", badPassword: "@/?# "}
	plain := vars.firstSet(httpProxy, "HTTP_PROXY")
	if vars.has(cgiMarker) {
		plain = vars.firstSet(httpProxy)
	}
	list := vars.firstSet(noProxy, "NO_PROXY")
	errUnicode := errors.New("it rejects a URL that is not ASCII")
	v := &view{
		http:         rule.route(plain),
		https:        rule.route(vars.firstSet(httpsProxy, "HTTPS_PROXY")),
		listVariable: list.name,
		find:         findRuby,
		override: func(t target) (Route, bool) {
			if !isASCII(t.host) {
				return Route{Err: errUnicode}, true
			}
			loopback := t.resolved.IsLoopback() && !t.resolved.Is4In6()
			if loopback || !t.resolved.IsValid() && strings.EqualFold(t.host, "localhost") {
				return Route{note: loopbackNote}, true
			}
			return Route{}, false
		},
	}
	// Colons separate too, so an IPv6 address falls into pieces, and each piece
	// counts as an entry.
	for _, e := range fieldsBy(list.value, ","+cSpace) {
		for rest := strings.TrimLeft(e, ":"); rest != ""; rest = strings.TrimLeft(rest, ":") {
			var host string
			host, rest, _ = strings.Cut(rest, ":")
			port := leadingDigits(rest)
			rest = rest[len(port):]
			addRubyEntry(v.list.forPort(trimZeros(port)), host, e)
		}
	}
	return v
}

func trimZeros(n string) string {
	for len(n) > 1 && n[0] == '0' {
		n = n[1:]
	}
	return n
}

func addRubyEntry(list *index, host, entry string) {
	list.addName(strings.ToLower(host), entry)
	addr, length, hasLength := strings.Cut(host, "/")
	a, ok := parseAddr(addr)
	if !ok {
		return
	}
	if !hasLength {
		list.addAddr(a, entry)
	} else if bits, err := strconv.Atoi(length); err == nil && strconv.Itoa(bits) == length {
		list.addSubnet(netip.PrefixFrom(a, bits), entry)
	} else if netmask, ok := parseAddr(length); ok {
		if bits, size := net.IPMask(netmask.AsSlice()).Size(); size != 0 {
			list.addSubnet(netip.PrefixFrom(a, bits), entry)
		}
	}
}

func findRuby(list *index, t target) string {
	for _, x := range [...]*index{list, list.ports[trimZeros(t.effectivePort())]} {
		if x == nil {
			continue
		}
		if e := x.findName(t.name()); e != "" {
			return e
		}
		if e := x.findAddr(t.resolved); e != "" {
			return e
		}
	}
	return ""
}
