package kube

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/internal/text"
)

// AuditConfig returns what the config itself shows to be wrong or unsafe: a
// certificate that is out of date, or a server that is not verified. It sends
// nothing, so it has an answer when the server has none.
func (c *Client) AuditConfig() clusterreach.Findings {
	if c.config == nil {
		return nil
	}
	var findings clusterreach.Findings
	warn := func(code clusterreach.Code, message, fix string) {
		findings = append(findings, clusterreach.Finding{Severity: clusterreach.Warning, Code: code, Message: message, Fix: fix})
	}
	config := rest.CopyConfig(c.config)
	_ = rest.LoadTLSFiles(config) // New has read them once; what has gone since is left out
	if chain, err := certutil.ParseCertsPEM(config.CertData); err == nil && outOfDate(chain[0]) != "" {
		warn("config-client-cert", "the kubeconfig's client certificate "+outOfDate(chain[0]), "renew it, unless this machine's clock is wrong")
	}
	if cas, err := certutil.ParseCertsPEM(config.CAData); err == nil && !slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return outOfDate(ca) == "" }) {
		warn("config-ca", "the kubeconfig's CA certificate "+outOfDate(cas[0]), "fetch the kubeconfig anew, unless this machine's clock is wrong")
	}
	if strings.HasPrefix(c.server, "http://") {
		warn("unverified-server", "the kubeconfig's server has no TLS, so nothing proves which server it is", "use https:// unless this is your own kubectl proxy")
	} else if config.Insecure {
		warn("unverified-server", "the kubeconfig has insecure-skip-tls-verify, so anyone on the way can pose as the server", "give the cluster's CA instead")
	}
	return findings
}

// outOfDate completes a sentence about a certificate, or returns "" if it is current.
func outOfDate(c *x509.Certificate) string {
	switch now := time.Now(); {
	case now.After(c.NotAfter):
		return "expired " + text.Duration(now.Sub(c.NotAfter)) + " ago"
	case now.Before(c.NotBefore):
		return "becomes valid in " + text.Duration(c.NotBefore.Sub(now))
	}
	return ""
}
