package probe_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/internal/pki"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
	"github.com/clusterreach/clusterreach/proxy"
)

const secret = "s3cr3t-planted"

// wantFault checks an error's cause and stage, as in "refused (connect)", and
// that its text has the given parts, a hint, and nothing that it must not.
func wantFault(t *testing.T, err error, kind string, parts ...string) {
	t.Helper()
	fault, ok := errors.AsType[*probe.Error](err)
	if !ok {
		t.Errorf("got %v, want %s", err, kind)
		return
	}
	if got := fmt.Sprintf("%s (%s)", fault.Cause, fault.Stage); got != kind {
		t.Errorf("got %v, want %s", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is missing from: %v", part, err)
		}
	}
	if s := fmt.Sprint(err, fault.Err); strings.Contains(s, secret) || strings.ContainsFunc(err.Error(), unicode.IsControl) || fault.Hint == "" && fault.Cause != probe.Canceled {
		t.Errorf("a secret, a control character or no hint in %q", s)
	}
}

func direct() probe.Prober { return probe.Prober{ProxyEnv: new(proxy.Env)} }

func trusting(ca pki.Pair) probe.Prober {
	p := direct()
	p.TLS = &tls.Config{RootCAs: ca.Pool()}
	return p
}

func started(t testing.TB, s *probetest.Server) *probetest.Server {
	t.Cleanup(s.Close)
	return s
}

// raw serves each connection with a function, and returns the host:port.
func raw(t testing.TB, serve func(net.Conn)) string {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

// says waits for the client to speak, answers, and stays until it leaves.
func says(answer string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, answer)
		stalls(conn)
	}
}

func stalls(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func serveTLS(t testing.TB, config *tls.Config) string {
	s := httptest.NewUnstartedServer(answering(200, "ok"))
	s.TLS, s.EnableHTTP2, s.Config.ErrorLog = config, true, log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.URL
}

func closedPort() string {
	s := probetest.NewPlain(nil)
	s.Close()
	return s.Addr.String()
}

// hosts is a resolver. A name without addresses gets no answer.
type hosts map[string]string

func (h hosts) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	list, ok := h[name]
	if list == "" {
		return nil, &net.DNSError{Err: "no answer", Name: name, IsNotFound: !ok, IsTimeout: ok}
	}
	var addrs []netip.Addr
	for s := range strings.FieldsSeq(list) {
		addrs = append(addrs, netip.MustParseAddr(s))
	}
	return addrs, nil
}

func steps(r probe.Result) string {
	var all []string
	for _, s := range r.Steps {
		all = append(all, string(s.Stage)+map[bool]string{true: "!"}[s.Failed])
	}
	return strings.Join(all, " ")
}

func TestCheckReportsWhatItSaw(t *testing.T) {
	s := started(t, probetest.NewTLS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Proto, " ", r.Host, r.URL, " ", r.Header.Get("Authorization"))
	}), "api.test"))
	p := probe.Prober{
		TLS: s.TLS, Token: " abc\r\n", ProxyEnv: new(proxy.Env),
		Resolver: hosts{"api.test": "10.0.0.1"}, Dial: probetest.Network{"10.0.0.1:443": s}.Dial,
	}
	for _, protocol := range []string{"HTTP/2.0", "HTTP/1.1"} {
		r, err := p.Check(t.Context(), "API.test/k8s/clusters/c-1/readyz?verbose")
		if err != nil {
			t.Fatal(err)
		}
		expect.Equal(t, "the request", protocol+" api.test/k8s/clusters/c-1/readyz?verbose Bearer abc", string(r.Body))
		expect.Equal(t, "steps", "url dns connect tls http", steps(r))
		expect.Equal(t, "seen", "200 true [10.0.0.1] [api.test]", fmt.Sprint(r.StatusCode, r.Verified, r.Addrs, r.Certificates[0].DNSNames))
		p.TLS.NextProtos = []string{"http/1.1"}
	}
	for url, want := range map[string]string{"tcp://api.test:443": "url dns connect", "tls://api.test": "url dns connect tls"} {
		r, err := p.Check(t.Context(), url)
		expect.Equal(t, url, want+" <nil>", fmt.Sprint(steps(r), " ", err))
	}
}

func TestUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	url := "unix:///" + filepath.ToSlash(dir) + "/a.sock"
	_, err = direct().Check(t.Context(), url)
	wantFault(t, err, "refused (connect)", "a.sock")

	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.URL) }))
	_ = s.Listener.Close()
	if s.Listener, err = new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, "a.sock")); err != nil {
		t.Fatal(err)
	}
	s.Start()
	defer s.Close()
	for suffix, want := range map[string]string{"": "", ":/healthz?verbose": "/healthz?verbose"} {
		r, err := direct().Check(t.Context(), url+suffix)
		expect.Equal(t, url+suffix, want+" <nil>", fmt.Sprint(string(r.Body), " ", err))
	}
}

func TestNetworkCauses(t *testing.T) {
	p := direct()
	p.Resolver, p.Dial = hosts{"slow.test": "", "web.shop.svc": "127.0.0.1"}, probetest.Network{}.Dial
	check := func(url string) error {
		_, err := p.Check(t.Context(), url)
		return err
	}
	wantFault(t, check("https://me:"+secret+"@a b"), "bad-url (url)")
	wantFault(t, check("gone.test/?token="+secret), "name-not-found (dns)", "gone.test", "token=xxxxx")
	wantFault(t, check("slow.test"), "dns-failed (dns)", "slow.test")
	wantFault(t, check("203.0.113.7"), "no-route (connect)", "203.0.113.7:443")
	wantFault(t, check("web.shop.svc"), "refused (connect)", "web.shop.svc resolves to loopback (127.0.0.1)")

	p = direct()
	p.Timeout = 100 * time.Millisecond
	err := check(closedPort())
	if wantFault(t, err, "refused (connect)"); !errors.As(err, new(syscall.Errno)) {
		t.Errorf("the original error is not wrapped: %#v", err)
	}
	wantFault(t, check(raw(t, func(net.Conn) {})), "closed (tls)")
	wantFault(t, check("http://"+raw(t, func(net.Conn) {})), "closed (http)")
	wantFault(t, check(raw(t, stalls)), "timeout (tls)", "took the connection")
	wantFault(t, check("http://"+raw(t, stalls)), "timeout (http)")
}

func TestDualStack(t *testing.T) {
	s := started(t, probetest.NewPlain(nil))
	dial := probetest.Network{"127.0.0.1:80": s}.Dial
	p := probe.Prober{ProxyEnv: new(proxy.Env), Resolver: hosts{"localhost": "::1 127.0.0.1", "six.localhost": "::1", "silent.localhost": "2001:db8::1 2001:db8::2 127.0.0.1"}}
	p.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "[2001:") {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return dial(ctx, network, address)
	}
	r, err := p.Check(t.Context(), "http://localhost")
	expect.Equal(t, "a family that refuses", "url dns connect! connect http <nil>", fmt.Sprint(steps(r), " ", err))
	r, err = p.Check(t.Context(), "http://silent.localhost")
	expect.Equal(t, "a silent family", "url dns connect connect http <nil>", fmt.Sprint(steps(r), " ", err))
	_, err = p.Check(t.Context(), "http://six.localhost")
	wantFault(t, err, "refused (connect)", "[::1]:80")
}

func TestSchemeMismatch(t *testing.T) {
	plain, secure := started(t, probetest.NewPlain(nil)).Addr.String(), started(t, probetest.NewTLS(nil)).Addr.String()
	var leaked atomic.Bool
	// Like etcd, these hang up on the other protocol.
	picky := func(target string, wantsTLS bool) string {
		return raw(t, func(conn net.Conn) {
			first := make([]byte, 4096)
			n, _ := conn.Read(first)
			leaked.CompareAndSwap(false, strings.Contains(string(first), secret) && !wantsTLS)
			if (first[0] == 0x16) != wantsTLS {
				return
			}
			if upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", target); err == nil {
				_, _ = upstream.Write(first[:n])
				splice(conn, upstream)
			}
		})
	}
	ssh := raw(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "SSH-2.0-\x1b[2J\r\n")
		stalls(conn)
	})
	p := direct()
	p.Token = secret
	for url, want := range map[string][]string{
		"https://" + plain + "/readyz":                   {"plaintext-server (tls)", "http://" + plain + "/readyz"},
		"http://" + secure + "/readyz":                   {"tls-server (http)", "https://" + secure + "/readyz"},
		"https://" + picky(plain, false) + "/a":          {"plaintext-server (tls)", "anonymous"},
		"http://" + picky(secure, true):                  {"tls-server (http)", "anonymous"},
		"http://" + raw(t, says("\x15\x03\x01\x00\x02")): {"tls-server (http)"},
		"http://" + ssh:                                  {"not-http (http)", `SSH-2.0-\x1b[2J`},
		"https://" + ssh:                                 {"not-http (tls)", "SSH-2"},
	} {
		_, err := p.Check(t.Context(), url)
		wantFault(t, err, want[0], want[1:]...)
	}
	expect.Equal(t, "the look sent the token", false, leaked.Load())
}

func splice(a, b net.Conn) {
	go func() {
		_, _ = io.Copy(b, a)
		_ = b.Close()
	}()
	_, _ = io.Copy(a, b)
}

func TestStatusCauses(t *testing.T) {
	for _, tt := range []struct {
		handler http.HandlerFunc
		want    []string
	}{
		{answering(401, `{"kind":"Status","message":"Unauthorized"}`), []string{"unauthorized (http)"}},
		{answering(403, `{"message":"forbidden: User \"x\" cannot get"}`), []string{"forbidden (http)", `User "x" cannot get`}},
		{answering(404, "404 page not found"), []string{"not-found (http)"}},
		{answering(302, "", "Location", "https://me:"+secret+"@sso.test/"), []string{"redirect (http)", "sso.test"}},
		{answering(500, "[+]ping ok\n[-]etcd failed: reason withheld\n"), []string{"unhealthy (http)", "failed checks: etcd"}},
		{answering(503, "\x1b]0;owned\a\u009b2J bad token "+secret), []string{"unhealthy (http)", "bad token xxxxx"}},
		{answering(418, ""), []string{"unknown (http)", "418"}},
	} {
		s := started(t, probetest.NewTLS(tt.handler))
		r, err := probe.Prober{TLS: s.TLS, Token: secret}.Check(t.Context(), s.URL)
		wantFault(t, err, tt.want[0], tt.want[1:]...)
		expect.Equal(t, "steps and proof", "url connect tls http! true", fmt.Sprint(steps(r), " ", r.Verified))
	}
}

func TestFinalSlashIsNamed(t *testing.T) {
	for status, want := range map[int]string{403: "forbidden (http)", 404: "not-found (http)"} {
		_, err := direct().Check(t.Context(), started(t, probetest.NewPlain(answering(status, ""))).URL+"/readyz/")
		wantFault(t, err, want, "final /")
	}
}

func TestCredentialIsWithheldFromPlainHTTP(t *testing.T) {
	s := started(t, probetest.NewPlain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "got:", r.Header.Get("Authorization"))
	})))
	for url, p := range map[string]probe.Prober{s.URL: {Token: secret}, "http://me:" + secret + "@" + s.Addr.String(): {}} {
		r, err := p.Check(t.Context(), url)
		if err != nil || len(r.Findings) != 1 || strings.Contains(r.URL, secret) {
			t.Fatalf("got %+v, %v", r, err)
		}
		expect.Equal(t, "what the server got, and the finding", "got: credential-withheld", fmt.Sprint(string(r.Body), " ", r.Findings[0].Code))
	}
}

func TestAllowComesBeforeAnyDial(t *testing.T) {
	no := errors.New("not there")
	for _, environ := range []string{"", "HTTPS_PROXY=10.0.0.9:3128"} {
		p := probe.Prober{
			ProxyEnv: new(proxy.FromEnviron([]string{environ})), Resolver: hosts{"lb.test": "10.0.0.1 10.0.0.2"},
			Allow: func(a netip.Addr) error { return map[string]error{"10.0.0.2": no}[a.String()] },
			Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				t.Errorf("%s was dialled", address)
				return nil, io.EOF
			},
		}
		for _, url := range []string{"lb.test", "10.0.0.2"} {
			if _, err := p.Check(t.Context(), url); !errors.Is(err, no) {
				t.Errorf("%s: got %v", url, err)
			}
		}
	}
}
