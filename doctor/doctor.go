// Package doctor asks all four questions about a cluster in one call: which
// endpoint works from here, what NO_PROXY must hold, why what fails does, and
// whether the control plane is healthy.
//
// It is meant for when things are broken. It only reads, tries every candidate
// to the end, and without the API server still reports what the configuration
// and the environment show.
package doctor

import (
	"context"
	"slices"
	"sync"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/healthz"
	"github.com/clusterreach/clusterreach/kube"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/proxy"
	"github.com/clusterreach/clusterreach/resolve"
)

// A Report holds the answers. Printing it shows no secret.
type Report struct {
	Endpoint resolve.Endpoint
	NoProxy  NoProxy
	Health   healthz.Report

	// Findings are all of them, worst first, each fault once. If there is an
	// error, the first is the cause to deal with first.
	Findings clusterreach.Findings
}

// OK reports whether no finding is an error.
func (r Report) OK() bool { return !r.Findings.HasError() }

// NoProxy is what the proxy settings should be for a cluster.
type NoProxy struct {
	// Env is the environment with the cluster's entries added.
	Env proxy.Env
	// Missing are the entries that the present environment lacks.
	Missing proxy.List
	// Findings say what could not be learned, and what Env cannot express.
	Findings clusterreach.Findings
}

// Options add to what the cluster itself tells. The zero value suits most.
type Options struct {
	// Published are the ports that a container engine publishes for the nodes.
	Published []resolve.PublishedPort
	// Health says what to check the health of.
	Health kube.HealthOptions
}

// Run examines c's cluster. What goes wrong is in the report; if ctx ends
// early, that is too.
func Run(ctx context.Context, c *kube.Client, options Options) Report {
	var r Report
	var audit clusterreach.Findings
	var apiErr error
	var wg sync.WaitGroup
	wg.Go(func() { r.Endpoint = findEndpoint(ctx, c, kube.Query{Published: options.Published}) })
	wg.Go(func() { r.NoProxy, audit = examineProxy(ctx, c) })
	r.Health, apiErr = c.Health(ctx, options.Health)
	wg.Wait()

	findings := slices.Concat(r.Endpoint.Findings, r.Health.Findings)
	for _, f := range c.AuditConfig() {
		if !slices.ContainsFunc(findings, func(seen clusterreach.Finding) bool { return seen.Code == f.Code }) {
			findings = append(findings, f)
		}
	}
	findings = append(findings, audit...)
	if c.Env().Enabled() {
		findings = append(findings, r.NoProxy.Findings...)
	}
	if apiErr != nil {
		findings = once(findings, probe.Explain(apiErr))
	}
	r.Findings = findings.Sorted()
	return r
}

func findEndpoint(ctx context.Context, c *kube.Client, q kube.Query) resolve.Endpoint {
	v, err := c.Verifier(nil)
	var plan resolve.Plan
	if err == nil {
		plan, err = c.Plan(ctx, q)
	}
	if err != nil {
		return resolve.Endpoint{Findings: badInput(err)}
	}
	v.TryAll = true
	e, _ := v.Verify(ctx, plan) // its findings say the same as the error
	return e
}

func examineProxy(ctx context.Context, c *kube.Client) (NoProxy, clusterreach.Findings) {
	cluster, findings := c.ProxyCluster(ctx)
	audit := c.Env().Audit(cluster)
	for i, f := range audit {
		// It would break a node, but whether it breaks anything here is the probes' to say.
		if f.Code == "no-proxy-missing" {
			audit[i].Severity = clusterreach.Warning
		}
	}
	env, err := c.Env().Bypass(cluster)
	if err != nil {
		return NoProxy{Env: c.Env(), Findings: append(badInput(err), findings...)}, audit
	}
	return NoProxy{Env: env, Missing: c.Env().Missing(cluster), Findings: append(findings, env.Audit(cluster)...).Sorted()}, audit
}

func badInput(err error) clusterreach.Findings {
	return clusterreach.Findings{{Severity: clusterreach.Error, Code: "bad-input", Message: err.Error(), Fix: "correct it and ask again"}}
}

// once reports the API server's fault once and on top, though each question ran
// into it. The first telling is the endpoint's, which knows of other ways in.
func once(findings clusterreach.Findings, fault *probe.Error) clusterreach.Findings {
	lead := fault.Finding()
	same := func(f clusterreach.Finding) bool { return f.Code == lead.Code }
	if i := slices.IndexFunc(findings, same); i >= 0 {
		lead = findings[i]
		lead.Severity = clusterreach.Error
	}
	rest := slices.DeleteFunc(findings, func(f clusterreach.Finding) bool { return same(f) || f.Code == "api-unreadable" })
	return append(clusterreach.Findings{lead}, rest...)
}
