package proxy

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const mask = "xxxxx"

// A proxyURL is a proxy's URL cut the way its author meant it. url.Parse
// cannot do that once a password holds a bare '/', '#' or '?'.
type proxyURL struct {
	scheme   string // lower case; empty if there was none
	userinfo string // with its '@'
	host     string // with its port
	path     string
}

func splitURL(s string) proxyURL {
	var p proxyURL
	if scheme, rest, ok := strings.Cut(s, "://"); ok && isScheme(scheme) {
		p.scheme, s = strings.ToLower(scheme), rest
	}
	at := strings.LastIndexByte(s, '@') + 1
	p.userinfo, p.host = s[:at], s[at:]
	if i := strings.IndexAny(p.host, "/?#"); i >= 0 {
		p.host, p.path = p.host[:i], p.host[i:]
	}
	return p
}

func isScheme(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+") == ""
}

func (p proxyURL) String() string {
	s := p.userinfo + p.host + p.path
	if p.scheme != "" {
		s = p.scheme + "://" + s
	}
	return s
}

// hostPort returns the host without brackets and the port, which may be empty.
func (p proxyURL) hostPort() (host, port string) {
	if host, port, err := net.SplitHostPort(p.host); err == nil {
		return host, port
	}
	return strings.Trim(p.host, "[]"), ""
}

// valid reports whether p names a host, and a port that can exist.
func (p proxyURL) valid() bool {
	u, err := url.Parse("http://" + p.host)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(p.host, "\"'<>;,%") {
		return false
	}
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(p.host, "[") {
		return false
	}
	return u.Port() == "" || isPort(u.Port())
}

func isPort(s string) bool {
	n, err := strconv.ParseUint(s, 10, 16)
	return err == nil && n != 0
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }

func isQuote(r rune) bool { return strings.ContainsRune("\"'‘’“”", r) }

// unwrap strips what files and editors leave around a value: blanks, a
// carriage return, a byte-order mark and quotes.
func unwrap(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return isBlank(r) || isQuote(r) })
}

// cleanURL returns a proxy's URL in the form that every client accepts.
func cleanURL(s string) string {
	if s = unwrap(s); s == "" {
		return ""
	}
	p := splitURL(s)
	if p.scheme == "" {
		p.scheme = "http"
	}
	p.userinfo = escapeUserinfo(p.userinfo)
	p.host = escape(p.host, isVisible)
	p.path = escape(p.path, isVisible)
	return p.String()
}

func escapeUserinfo(userinfo string) string {
	if userinfo == "" {
		return ""
	}
	allowed := func(r rune) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-._~!$&'()*+,;=:", r))
	}
	return escape(strings.TrimSuffix(userinfo, "@"), allowed) + "@"
}

func isVisible(r rune) bool { return !isBlank(r) && r != utf8.RuneError }

// escape percent-encodes what is not allowed, and leaves earlier escapes alone.
func escape(s string, allowed func(rune) bool) string {
	var b strings.Builder
	for s != "" {
		r, n := utf8.DecodeRuneInString(s)
		if allowed(r) || startsWithEscape(s) {
			b.WriteString(s[:n])
		} else {
			for _, c := range []byte(s[:n]) {
				fmt.Fprintf(&b, "%%%02X", c)
			}
		}
		s = s[n:]
	}
	return b.String()
}

func startsWithEscape(s string) bool {
	if len(s) < 3 || s[0] != '%' {
		return false
	}
	_, err := strconv.ParseUint(s[1:3], 16, 8)
	return err == nil
}

// redact masks the password in s. A user name without one may be a token, and
// is masked itself.
func redact(s string) string {
	p := splitURL(s)
	if p.userinfo == "" {
		return s
	}
	if user, _, ok := strings.Cut(p.userinfo, ":"); ok {
		p.userinfo = user + ":" + mask + "@"
	} else {
		p.userinfo = mask + "@"
	}
	return p.String()
}

// quote makes a user's text fit for a message: short, printable and without
// its password.
func quote(s string) string {
	const limit = 80
	if s = redact(s); len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "") + "..."
	}
	return strconv.Quote(s)
}
