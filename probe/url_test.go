package probe_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/probe"
)

func TestParseURL(t *testing.T) {
	for typed, want := range map[string]string{
		"203.0.113.7":                      "https://203.0.113.7",
		"\ufeff HTTPS://API.Test:06443/\r": "https://api.test:6443",
		`"api.test:/Readyz/?a=b c#top"`:    "https://api.test/Readyz/?a=b%20c",
		"rancher.test/k8s/clusters/c-1":    "https://rancher.test/k8s/clusters/c-1",
		"a.test/?next=http://b":            "https://a.test?next=http://b",
		"a.test:80/@me":                    "https://a.test:80/@me",
		"api.test.":                        "https://api.test.",
		"LocalHost.:80":                    "https://localhost:80",
		"10.0.0.1.:80":                     "https://10.0.0.1:80",
		"0.0.0.0:6443":                     "https://0.0.0.0:6443",
		"2001:db8:43::1":                   "https://[2001:db8:43::1]",
		"[2001:DB8:43:0::1]:443":           "https://[2001:db8:43::1]:443",
		"http://::1:16443":                 "http://[::1]:16443",
		"[fe80::1%eth0]:80":                "https://[fe80::1%25eth0]:80",
		"[fe80::1%25eth0]":                 "https://[fe80::1%25eth0]",
		"fe80::1%eth0:80":                  "https://[fe80::1%25eth0]:80",
		"me:p@ss@a":                        "https://me:p%40ss@a",
		"UNIX:/run/a.sock":                 "unix:///run/a.sock",
	} {
		u, err := probe.ParseURL(typed)
		if err != nil {
			t.Errorf("%q: %v", typed, err)
			continue
		}
		expect.Equal(t, typed, want, u.String())
	}
	for typed, why := range map[string]string{
		" ":                            "empty",
		"2001:db8::1:6443":             "[2001:db8::1]:6443 or [2001:db8::1:6443]",
		"[[::1]]:443":                  "brackets",
		"[10.0.0.1]":                   "brackets",
		"https://":                     "no host",
		"ftp://a":                      "scheme",
		"a:65536":                      "port",
		"tcp://a":                      "needs a port",
		"10.0.0.256":                   "four numbers",
		"010.0.0.1":                    "leading zeros",
		"bücher.test":                  "Punycode",
		"a\x1b[2J":                     "neither a name nor an address",
		"a/%zz":                        "stray %",
		"https://me:" + secret + "/@a": "percent-encoded",
		"me:1#" + secret + "@a":        "percent-encoded",
		strings.Repeat("a", 1<<17):     "64 KiB",
	} {
		_, err := probe.ParseURL(typed)
		wantFault(t, err, "bad-url (url)", why)
	}
}

func FuzzParseURL(f *testing.F) {
	for _, s := range []string{"https://me:pw@[fe80::1%25eth0]:80/a?b#c", "::1:16443", " A.test. ", "unix:///a:/b"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		u, err := probe.ParseURL(s)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("a control character in %q", err)
			}
			return
		}
		if again, err := probe.ParseURL(u.String()); len(s) < 1<<14 && (err != nil || again.Host != u.Host || again.Scheme != u.Scheme) {
			t.Errorf("%q is %q, and that is %q, %v", s, u, again, err)
		}
	})
}

// FuzzAnswer makes any bytes the answer of a server or a proxy, and an error's text.
func FuzzAnswer(f *testing.F) {
	for _, s := range []string{"HTTP/1.1 500 X\r\n\r\n[-]etcd failed: \x1b", "HTTP/1.0 302 X\r\nLocation: /\x9b\r\n\r\n", "\x05\x00\x05\x01", `Get "https://a": EOF`} {
		f.Add(s, uint8(0))
		f.Add(s, uint8(2))
	}
	f.Fuzz(func(t *testing.T, answer string, way uint8) {
		p := through([]string{"", "squid:3128", "socks5://squid:3128"}[way%3], "", nil)
		p.Timeout = 5 * time.Second
		p.Dial = func(context.Context, string, string) (net.Conn, error) {
			near, _ := net.Pipe()
			return cannedConn{near, strings.NewReader(answer)}, nil
		}
		r, err := p.Check(t.Context(), []string{"http://a", "https://a"}[way/3%2])
		shown := []string{probe.Explain(errors.New(answer)).Error()}
		if err != nil {
			shown = append(shown, err.Error())
		}
		for _, step := range r.Steps {
			shown = append(shown, step.Detail)
		}
		for _, s := range shown {
			if strings.ContainsFunc(s, unicode.IsControl) || len(s) > 2000+3*len(answer) {
				t.Errorf("unfit to print: %q", s)
			}
		}
	})
}

type cannedConn struct {
	net.Conn
	answer io.Reader
}

func (c cannedConn) Read(p []byte) (int, error)  { return c.answer.Read(p) }
func (c cannedConn) Write(p []byte) (int, error) { return len(p), nil }
