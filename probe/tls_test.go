package probe_test

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/internal/pki"
	"github.com/clusterreach/clusterreach/probe"
)

func TestCertificateCauses(t *testing.T) {
	ca, stranger := pki.NewCA("ours"), pki.NewCA("theirs")
	here, now := []string{"127.0.0.1"}, time.Now()
	expired := pki.Request{Hosts: here, NotBefore: now.Add(-100 * time.Hour), NotAfter: now.Add(-72 * time.Hour)}
	for _, tt := range []struct {
		cert pki.Pair
		want []string
	}{
		{ca.Issue(pki.Request{Hosts: []string{"10.0.0.49", "10.96.0.1"}}), []string{"cert-wrong-name (tls)", "is for 10.0.0.49, 10.96.0.1, not for 127.0.0.1"}},
		{ca.Issue(pki.Request{Name: "127.0.0.1"}), []string{"cert-wrong-name (tls)", "common name"}},
		{ca.Issue(expired), []string{"cert-expired (tls)", "expired 3 days ago"}},
		{ca.Issue(pki.Request{Hosts: here, NotBefore: now.Add(3 * time.Hour), NotAfter: now.Add(9 * time.Hour)}), []string{"cert-not-yet-valid (tls)", "at least 3 hours behind"}},
		{stranger.Issue(pki.Request{Hosts: here}), []string{"cert-unknown-authority (tls)", `"theirs"`}},
		// Go would blame the name and the date of these two.
		{stranger.Issue(pki.Request{Hosts: []string{"ingress.local"}}), []string{"cert-unknown-authority (tls)", "ingress.local", "pass TLS through"}},
		{stranger.Issue(expired), []string{"cert-unknown-authority (tls)"}},
		{stranger.Issue(pki.Request{Hosts: []string{"kubernetes"}}), []string{"cert-unknown-authority (tls)", "another cluster"}},
	} {
		r, err := trusting(ca).Check(t.Context(), serveTLS(t, &tls.Config{Certificates: tt.cert.TLS()}))
		wantFault(t, err, tt.want[0], tt.want[1:]...)
		if r.Verified || len(r.Certificates) == 0 {
			t.Errorf("%v: verified = %v with %d certificates", err, r.Verified, len(r.Certificates))
		}
	}

	url := serveTLS(t, &tls.Config{Certificates: ca.Issue(pki.Request{Hosts: []string{"kubernetes"}}).TLS(), MaxVersion: tls.VersionTLS12})
	p := trusting(ca)
	p.TLS.ServerName = "kubernetes"
	r, err := p.Check(t.Context(), url)
	expect.Equal(t, "verified under a server name", true, err == nil && r.Verified)
	r, err = probe.Prober{TLS: &tls.Config{InsecureSkipVerify: true}}.Check(t.Context(), url)
	expect.Equal(t, "unverified without verification", true, err == nil && !r.Verified)
	p.TLS.MinVersion = tls.VersionTLS13
	_, err = p.Check(t.Context(), url)
	wantFault(t, err, "tls-failed (tls)", "protocol version")
}

// Under TLS 1.3 the alert races the request, and net/http often reports the loser.
func TestClientCertificateCausesEveryTime(t *testing.T) {
	ca := pki.NewCA("ours")
	expired := ca.Issue(pki.Request{NotBefore: time.Now().Add(-100 * time.Hour), NotAfter: time.Now().Add(-72 * time.Hour)})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		url := serveTLS(t, &tls.Config{
			Certificates: ca.Issue(pki.Request{Hosts: []string{"127.0.0.1"}}).TLS(), MaxVersion: version,
			ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(),
		})
		for _, protocol := range []string{"h2", "http/1.1"} {
			p := trusting(ca)
			p.TLS.NextProtos = []string{protocol}
			check := func(url string, want ...string) {
				t.Helper()
				r, err := p.Check(t.Context(), url)
				wantFault(t, err, want[0], want[1:]...)
				expect.Equal(t, "verified", true, r.Verified)
			}
			for i := 0; i < 100 && !t.Failed(); i++ {
				check(url, "client-cert-required (tls)")
			}
			check(strings.Replace(url, "https", "tls", 1), "client-cert-required (tls)")
			p.TLS.Certificates = pki.NewCA("theirs").Issue(pki.Request{}).TLS()
			check(url, "client-cert-rejected (tls)", "does not trust that issuer")
			p.TLS.Certificates = expired.TLS()
			check(url, "client-cert-rejected (tls)", "expired 3 days ago")

			p.TLS.Certificates = ca.Issue(pki.Request{}).TLS()
			if _, err := p.Check(t.Context(), url); err != nil {
				t.Error(err)
			}
			p = p.Anonymous()
			check(url, "client-cert-required (tls)")
		}
	}
}
