package probe_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/internal/pki"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
)

// Each error comes from net/http, and must read the same once it is only text.
func TestExplainErrorsOfNetHTTP(t *testing.T) {
	ca := pki.NewCA("ours")
	here := []string{"127.0.0.1"}
	serve := func(issuer pki.Pair, r pki.Request) string {
		return serveTLS(t, &tls.Config{Certificates: issuer.Issue(r).TLS()})
	}
	refusing := func(status string) string { return "http://" + raw(t, says("HTTP/1.1 "+status+"\r\n\r\n")) }
	plain, hour := started(t, probetest.NewPlain(nil)).Addr.String(), time.Hour
	for _, tt := range []struct{ url, proxy, want string }{
		{"ftp://127.0.0.1", "", "bad-url (url)"},
		{"https://" + closedPort(), "", "refused (connect)"},
		{"https://" + plain, "", "plaintext-server (tls)"},
		{"http://" + raw(t, says("SSH-2.0\r\n")), "", "not-http (http)"},
		{"http://" + raw(t, says("\x15\x03\x01\x00\x02\x02\n")), "", "tls-server (http)"},
		{"http://" + raw(t, func(c net.Conn) { _, _ = c.Read(make([]byte, 4096)) }), "", "closed ()"},
		{serve(ca, pki.Request{Hosts: []string{"10.0.0.1"}}), "", "cert-wrong-name (tls)"},
		{serve(pki.NewCA("theirs"), pki.Request{Hosts: here}), "", "cert-unknown-authority (tls)"},
		{serve(ca, pki.Request{Hosts: here, NotBefore: time.Now().Add(-2 * hour), NotAfter: time.Now().Add(-hour)}), "", "cert-expired (tls)"},
		{serve(ca, pki.Request{Hosts: here, NotBefore: time.Now().Add(hour), NotAfter: time.Now().Add(2 * hour)}), "", "cert-not-yet-valid (tls)"},
		{"https://api.test", "http://" + closedPort(), "proxy-unreachable (proxy)"},
		{"https://api.test", "https://" + plain, "proxy-scheme (proxy)"},
		{"https://api.test", refusing("403 Forbidden"), "proxy-denied (proxy)"},
		{"https://api.test", refusing("403 Access violation"), "proxy-denied (proxy)"},
		{"https://api.test", refusing("401 Unauthorized"), "proxy-auth (proxy)"},
		{"https://api.test", refusing("407 Proxy Authentication Required"), "proxy-auth (proxy)"},
		{"https://api.test", refusing("503 Service Unavailable"), "proxy-upstream (proxy)"},
		{"https://api.test", refusing("500 Unable to connect"), "proxy-upstream (proxy)"},
		{"https://api.test", "socks5://" + raw(t, says("\x05\xff")), "proxy-auth (proxy)"},
	} {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}
		if tt.proxy != "" {
			transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(tt.proxy) }
		}
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, tt.url+"/refused/timeout?token="+secret, nil)
		_, err := (&http.Client{Transport: transport}).Do(req) //nolint:bodyclose // it fails
		if err == nil {
			t.Fatalf("%s succeeded", tt.url)
		}
		wantFault(t, probe.Explain(fmt.Errorf("listing pods: %w", err)), tt.want)
		wantFault(t, probe.Explain(errors.New("listing pods: "+err.Error())), tt.want)
	}
}

func TestExplainOtherSystemsAndKubectl(t *testing.T) {
	for number, want := range map[syscall.Errno]string{10061: "refused", 10051: "no-route", 10065: "no-route", 10060: "timeout", 10054: "closed"} {
		wantFault(t, probe.Explain(&net.OpError{Op: "dial", Err: os.NewSyscallError("connectex", number)}), want+" (connect)")
	}
	for message, want := range map[string]string{
		"dial tcp 127.0.0.1:6443: connectex: No connection could be made because the target machine actively refused it.":      "refused (connect)",
		"dial tcp 10.0.2.15:6443: connectex: A connection attempt failed because the connected party did not properly respond": "timeout (connect)",
		"wsarecv: An existing connection was forcibly closed by the remote host.":                                              "closed ()",
		"dial tcp 10.0.2.15:6443: connect: operation timed out":                                                                "timeout (connect)",
		"dial tcp 10.0.2.15:6443: connect: host is down":                                                                       "no-route (connect)",
		"tls: failed to verify certificate: x509: “kube-apiserver” certificate is not trusted":                                 "cert-unknown-authority (tls)",
		"dial tcp: lookup a.test: nodename nor servname provided, or not known":                                                "name-not-found (dns)",
		"dial tcp: lookup a.test on 127.0.0.53:53: read udp 127.0.0.1:1->127.0.0.53:53: i/o timeout":                           "dns-failed (dns)",
		"net/http: TLS handshake timeout":                                                                                      "timeout (tls)",
		"remote error: tls: bad certificate":                                                                                   "client-cert-required (tls)",
		"remote error: tls: expired certificate":                                                                               "client-cert-rejected (tls)",
		"Unable to connect to the server: Forbidden":                                                                           "proxy-denied (proxy)",
		"socks connect tcp 192.0.2.20:1080->192.0.2.10:6444: unknown error connection refused":                                 "proxy-upstream (proxy)",
		"getting credentials: exec: executable aws not found":                                                                  "unauthorized (http)",
		`nodes is forbidden: User "x" cannot list resource "nodes"`:                                                            "forbidden (http)",
		"something else": "unknown ()",
	} {
		wantFault(t, probe.Explain(errors.New(message)), want)
	}
	expect.Equal(t, "contexts and nil", []probe.Cause{probe.Timeout, probe.Canceled, ""},
		[]probe.Cause{probe.CauseOf(context.DeadlineExceeded), probe.CauseOf(context.Canceled), probe.CauseOf(nil)})
}
