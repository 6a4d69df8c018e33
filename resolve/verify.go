package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/proxy"
)

const (
	// headStart is how long the best candidate runs alone. It usually wins, and
	// then nothing else is dialled.
	headStart    = 50 * time.Millisecond
	defaultGrace = 150 * time.Millisecond
)

// An Endpoint is the outcome of a verification. If no candidate works, URL is
// empty and the rest says why.
type Endpoint struct {
	URL    string
	Source Source
	// Verified reports that the server there proved its identity. It is false
	// for a vantage that we do not stand in, and for a server that the caller
	// configured without verification.
	Verified bool
	// ServerName is the name to expect in the certificate, if not the URL's.
	ServerName string

	// AddNoProxy is what to add to NO_PROXY for the candidates that failed for
	// the proxy alone.
	AddNoProxy proxy.List

	SANs       SANs        // the plan's
	Candidates []Candidate // the plan's, with their results
	Findings   clusterreach.Findings
}

// A Verifier tries a plan's candidates. It sends no credential to any of them.
// The zero Verifier trusts the system's CAs.
type Verifier struct {
	// Prober dials the candidates; its TLS.RootCAs is the expected CA. Only under
	// such a CA may another name stand in for the one that was dialled, and only
	// an expected one: the Service's, "kubernetes" or the kubeconfig's host.
	Prober probe.Prober

	// ServiceNamesOnly lets no name but its own stand in for a Service. Set it if
	// the CA is the cluster's, under which the other two mean the API server.
	ServiceNamesOnly bool

	// Check, if set, proves a server's identity in place of its certificate. It
	// is called concurrently, for the candidates that take a connection.
	Check func(context.Context, Candidate) error

	// Grace is how long better-ranked candidates may still take once a worse one
	// has been verified. Zero means 150 ms.
	Grace time.Duration

	// TryAll waits for every candidate's result, for a report.
	TryAll bool

	// Interval is the pause between the rounds of Wait. Zero means 250 ms.
	Interval time.Duration

	// Progress, if set, is called by Wait after each round that failed.
	Progress func(Endpoint)
}

// Verify races a plan's candidates, and returns the best-ranked one at which
// the right server answers.
//
// A nil error does not always mean [Endpoint.Verified]. For a vantage that we do
// not stand in, Verify dials nothing and returns [Plan.Best]. We stand in a pod
// if [Facts.InPod] says so, and else on the host; also on the network, or on a
// node, if [Facts.Local] has a node's subnet, or its address.
//
// If none works, the error wraps a [*probe.Error] for each, best first, and the
// Endpoint still holds the results and the remedy.
func (v Verifier) Verify(ctx context.Context, plan Plan) (Endpoint, error) {
	s := plan.site
	if s == nil {
		return Endpoint{}, errors.New("the plan was not made by NewPlan")
	}
	if !s.standsAt(plan.From) && len(plan.Candidates) > 0 {
		e := plan.Best()
		e.Findings = append(e.Findings, clusterreach.Finding{
			Severity: clusterreach.Note, Code: "not-verified",
			Message: fmt.Sprintf("the answer for the vantage %q is only planned, because this is not such a place", plan.From),
			Fix:     "ask again from there to verify it",
		})
		return e, nil
	}

	e := Endpoint{SANs: plan.SANs(), Findings: slices.Clone(plan.Findings)}
	var errs []error
	for _, t := range v.race(ctx, s, plan.Candidates) {
		e.Candidates = append(e.Candidates, t.Candidate)
		e.Findings = append(e.Findings, t.findings...)
		switch {
		case t.Outcome == OK && e.URL == "":
			e.URL, e.Source, e.Verified, e.ServerName = t.URL, t.Source, t.verified, t.ServerName
		case t.Outcome == Failed:
			errs = append(errs, t.Fault)
			e.AddNoProxy = proxy.Merge(e.AddNoProxy, t.Fault.AddNoProxy)
		}
	}
	e.Findings = s.conclude(e)
	if e.URL != "" {
		return e, nil
	}
	return e, errors.Join(append([]error{errors.New("no endpoint works: " + e.Findings[0].Message)}, append(errs, ctx.Err())...)...)
}

// conclude returns e's findings, with what its candidates' results mean on top.
func (s *site) conclude(e Endpoint) clusterreach.Findings {
	own := slices.IndexFunc(e.Candidates, func(c Candidate) bool { return c.trust == configured && c.Outcome == Failed })
	findings := e.Findings
	var lead clusterreach.Findings
	switch {
	case e.URL != "":
		// What the plan feared did not come true.
		findings = slices.DeleteFunc(findings, func(f clusterreach.Finding) bool { return f.Code == "nodes-not-routable" })
		if own >= 0 {
			f := e.Candidates[own].Fault.Finding()
			f.Severity = clusterreach.Warning
			f.Fix = "point the kubeconfig at " + e.URL + ", where the right server answers"
			if e.ServerName != "" {
				f.Fix += " (with tls-server-name: " + e.ServerName + ")"
			}
			if fault := e.Candidates[own].Fault; fault.AddNoProxy != nil {
				f.Fix = fault.Hint
			}
			lead = append(lead, f)
		}
	case own >= 0:
		lead = append(lead, e.Candidates[own].Fault.Finding())
	default:
		if i := slices.IndexFunc(e.Candidates, func(c Candidate) bool { return c.Fault != nil && c.Fault.AddNoProxy != nil }); i >= 0 {
			lead = append(lead, e.Candidates[i].Fault.Finding())
		} else {
			lead = append(lead, s.remedy(e.Candidates))
		}
	}
	findings = slices.DeleteFunc(findings, func(f clusterreach.Finding) bool { // those that only repeat it
		return len(lead) > 0 && (f.Fix == lead[0].Fix || strings.HasSuffix(f.Message, lead[0].Message))
	})
	return append(lead, findings...).Sorted()
}
