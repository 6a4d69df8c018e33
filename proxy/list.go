package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// A List is the entries of a NO_PROXY variable, in order.
type List []string

// ParseList splits a list as its author meant it. Commas, semicolons, bars,
// blanks and line ends all separate entries, and quotes around entries go.
// Everything else is kept as written, understood or not; [Env.Audit] reports
// what is wrong with it. The only error is [ErrTooLarge].
func ParseList(s string) (List, error) {
	if len(s) > maxInput {
		return nil, fmt.Errorf("the list is %w: %d bytes, and the limit is 1 MiB", ErrTooLarge, len(s))
	}
	return splitList(s), nil
}

func isSeparator(r rune) bool { return r == ',' || r == ';' || r == '|' || isBlank(r) }

func splitList(s string) List {
	var l List
	add := func(e string) {
		if e = unwrap(e); e != "" {
			l = append(l, e)
		}
	}
	for _, word := range strings.FieldsFunc(s, func(r rune) bool { return r == ',' || isBlank(r) }) {
		if strings.Contains(word, "@") {
			add(word) // cutting a password in two would hide it from redact
			continue
		}
		for _, e := range strings.FieldsFunc(word, isSeparator) {
			add(e)
		}
	}
	return l
}

// Merge returns the entries of the lists in order, each once. Entries are
// compared whole and without regard to case.
//
// If one of the lists is just "*", so is the result: only Go understands a "*"
// that has company.
func Merge(lists ...List) List {
	var merged List
	seen := make(map[string]bool)
	for _, l := range lists {
		if l.isStar() {
			return List{"*"}
		}
		for _, e := range l {
			if key := strings.ToLower(e); !seen[key] {
				seen[key] = true
				merged = append(merged, e)
			}
		}
	}
	return merged
}

func (l List) isStar() bool { return len(l) == 1 && l[0] == "*" }

func (l List) join() string { return strings.Join(l, ",") }

// String returns the list as the value of NO_PROXY. A password in an entry,
// which can only be a URL pasted by mistake, is masked.
func (l List) String() string {
	shown := make(List, len(l))
	for i, e := range l {
		shown[i] = redact(e)
	}
	return shown.join()
}

// An entry is what a well-formed list entry means. Exactly one of name, addr
// and subnet is set.
type entry struct {
	name   string // lower-case ASCII; a leading dot means subdomains only
	addr   netip.Addr
	subnet netip.Prefix
}

// parseEntry understands the entries that are portable, or could be made so by
// dropping brackets, the star of "*.", host bits or upper case.
func parseEntry(s string) (entry, bool) {
	if p, err := netip.ParsePrefix(s); err == nil {
		return entry{subnet: unmapPrefix(p)}, true
	}
	bare := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		bare = s[1 : len(s)-1]
	}
	if a, ok := parseAddr(bare); ok {
		return entry{addr: a.Unmap().WithZone("")}, true
	}
	if strings.HasPrefix(s, "*.") {
		s = s[1:]
	}
	name := strings.ToLower(toASCII(s))
	if !isName(name) {
		return entry{}, false
	}
	return entry{name: name}, true
}

// parseHost is parseEntry for text that may also be a URL or have a port.
func parseHost(s string) (entry, bool) {
	if e, ok := parseEntry(s); ok {
		return e, true
	}
	p := splitURL(s)
	if p.scheme == "" && strings.Trim(p.path, "/0123456789") == "" && len(p.path) > 1 {
		return entry{}, false // a broken range, not a host with a path
	}
	if host, port, err := net.SplitHostPort(p.host); err == nil && isPort(port) {
		p.host = host
	}
	return parseEntry(p.host)
}

func (e entry) String() string {
	switch {
	case e.subnet.IsValid():
		return e.subnet.String()
	case e.addr.IsValid():
		return e.addr.String()
	}
	return e.name
}

// isName reports whether s is a lower-case host name or domain. One whose last
// label is a number is a mistyped address.
func isName(s string) bool {
	s = strings.TrimSuffix(strings.TrimPrefix(s, "."), ".")
	if len(s) > 253 {
		return false
	}
	labels := strings.Split(s, ".")
	for _, label := range labels {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return strings.Trim(labels[len(labels)-1], "0123456789-") != ""
}

// parseAddr is netip.ParseAddr without the cost of an error for a name.
func parseAddr(s string) (netip.Addr, bool) {
	if s == "" {
		return netip.Addr{}, false
	}
	if strings.IndexByte(s, ':') < 0 && (!isDigit(s[0]) || !isDigit(s[len(s)-1])) {
		return netip.Addr{}, false
	}
	a, err := netip.ParseAddr(s)
	return a, err == nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// unmapPrefix clears the host bits, and turns ::ffff:10.0.0.0/104 into 10.0.0.0/8.
func unmapPrefix(p netip.Prefix) netip.Prefix {
	if p = p.Masked(); p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}
