package proxy

import (
	"net/netip"
	"strconv"
	"strings"
)

// curlView does what all versions share, and returns the list that is left to
// read. curl never reads HTTP_PROXY.
func curlView(vars variables, find func(*index, target) string) (*view, string) {
	rule := urlRule{schemes: " - http https socks4 socks4a socks5 socks5h ", port: "1080", bareUserinfo: true, badPassword: "@/?# "}
	list := vars.first(noProxy, "NO_PROXY")
	v := &view{
		http:         rule.route(vars.first(httpProxy, allProxy, "ALL_PROXY")),
		https:        rule.route(vars.first(httpsProxy, "HTTPS_PROXY", allProxy, "ALL_PROXY")),
		listVariable: list.name,
		find:         find,
	}
	if list.value == "*" {
		v.list.all = "*"
	}
	return v, list.value
}

func readCurl(vars variables) *view {
	v, list := curlView(vars, func(list *index, t target) string {
		if t.addr.IsValid() {
			return list.findAddr(t.addr)
		}
		return list.findName(strings.TrimSuffix(t.name(), "."))
	})
	for _, field := range strings.Split(list, ",") {
		words := fieldsBy(field, " \t")
		if len(words) == 0 {
			continue
		}
		addCurlName(&v.list, words[0])
		addr, bits, hasBits := strings.Cut(words[0], "/")
		if n, err := strconv.ParseUint(bits, 10, 8); err == nil || !hasBits {
			addCurlSubnet(&v.list, addr, int(n), words[0])
		}
		if len(words) > 1 {
			break // a blank between entries ends the whole list
		}
	}
	return v
}

// readCurl788 compares IPv6 addresses as if they were names.
func readCurl788(vars variables) *view {
	v, list := curlView(vars, func(list *index, t target) string {
		if t.addr.Is4() {
			return list.findAddr(t.addr)
		}
		return list.findName(strings.TrimSuffix(curlHost(t), "."))
	})
	for _, e := range fieldsBy(list, ", \t") {
		addCurlName(&v.list, e)
		addr, bits, _ := strings.Cut(e, "/")
		n, _ := strconv.Atoi(leadingDigits(bits))
		addCurlSubnet(&v.list, addr, n, e)
	}
	return v
}

// readCurl785 compares everything as text.
func readCurl785(vars variables) *view {
	v, list := curlView(vars, func(list *index, t target) string { return list.findName(curlHost(t)) })
	for _, e := range fieldsBy(list, ", ") {
		v.list.addDomain(strings.TrimPrefix(lowerASCII(e), "."), e)
	}
	return v
}

func addCurlName(list *index, entry string) {
	list.addDomain(strings.TrimPrefix(strings.TrimSuffix(lowerASCII(entry), "."), "."), entry)
}

// addCurlSubnet takes zero bits as curl does: for no range at all.
func addCurlSubnet(list *index, addr string, bits int, entry string) {
	if a, ok := parseAddr(addr); ok && a.Zone() == "" {
		if bits == 0 {
			bits = a.BitLen()
		}
		list.addSubnet(netip.PrefixFrom(a, bits), entry)
	}
}

// curlHost returns the host as curl's URL parser leaves it, which shortens an
// IPv6 address if it can.
func curlHost(t target) string {
	if t.addr.Is6() {
		var buf [48]byte
		if short := t.addr.WithZone("").AppendTo(buf[:0]); len(short) < len(t.host) {
			return string(short)
		}
	}
	return t.name()
}

func fieldsBy(s, separators string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

func leadingDigits(s string) string { return s[:len(s)-len(strings.TrimLeft(s, "0123456789"))] }

// lowerASCII folds case as C does.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}
