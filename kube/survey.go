package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/probe"
)

// A read is one thing to learn from the API. Reads run side by side, so each
// writes to variables of its own.
type read struct {
	what string // such as "the nodes"
	rule string // the right that it needs, such as "list on nodes"
	run  func(context.Context) error
}

// failure turns an error of r's into a fault that names the right it needs.
func (r read) failure(err error) *probe.Error {
	fault := *probe.Explain(err)
	if apierrors.IsForbidden(err) {
		fault.Message, fault.Hint = "this user lacks the right", "allow "+r.rule
	} else if fault.Cause == probe.Timeout {
		fault.Message, fault.Hint = "the API server did not answer in time", "check etcd, or allow a request more time"
	}
	return &fault
}

// survey makes the reads, and says what they could not learn. It also returns
// the fault if the API server cannot be read at all.
func (c *Client) survey(ctx context.Context, reads ...read) (clusterreach.Findings, *probe.Error) {
	if fault := c.login(ctx); fault != nil {
		return unreadable(fault), fault
	}
	caller := ctx
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	// client-go retries for long and explains little, so a probe runs beside it.
	var fault *probe.Error
	var probing sync.WaitGroup
	if c.server != "" {
		probing.Go(func() {
			_, err := c.prober.Check(ctx, c.server+"/version")
			if cause := probe.CauseOf(err); !slices.Contains([]probe.Cause{"", probe.Forbidden, probe.NotFound, probe.Unhealthy, probe.Canceled}, cause) {
				fault = probe.Explain(err)
				giveUp()
			}
		})
	}
	errs := runAll(ctx, reads)
	if !slices.ContainsFunc(errs, func(err error) bool { return err != nil && !isAnswer(err) }) {
		giveUp() // the server has answered every read
	}
	probing.Wait()
	if errors.Is(caller.Err(), context.Canceled) {
		fault = &probe.Error{Cause: probe.Canceled, Message: "the reading of the cluster was interrupted", Hint: "ask again", Err: caller.Err()}
		return clusterreach.Findings{fault.Finding()}, fault
	}
	if fault != nil {
		return unreadable(fault), fault
	}
	return unlearned(reads, errs), nil
}

func isAnswer(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

func runAll(ctx context.Context, reads []read) []error {
	errs := make([]error, len(reads))
	var wg sync.WaitGroup
	for i, r := range reads {
		wg.Go(func() { errs[i] = r.run(ctx) })
	}
	wg.Wait()
	return errs
}

// unlearned leaves out what does not exist: few clusters have every source.
func unlearned(reads []read, errs []error) clusterreach.Findings {
	var findings clusterreach.Findings
	for i, err := range errs {
		if err != nil && !apierrors.IsNotFound(err) {
			fault := reads[i].failure(err)
			findings = append(findings, clusterreach.Finding{
				Severity: clusterreach.Note, Code: "not-learned", Message: fmt.Sprintf("%s are unknown: %s", reads[i].what, fault.Message), Fix: fault.Hint,
			})
		}
	}
	return findings
}

func unreadable(fault *probe.Error) clusterreach.Findings {
	return clusterreach.Findings{{
		Severity: clusterreach.Warning, Code: "api-unreadable",
		Message: "the answer lacks what only the API can tell: " + fault.Message,
		Fix:     fault.Hint + "; then ask again",
	}}
}

// get makes one request within c's timeout.
func get[T metav1.Object](ctx context.Context, c *Client, request func(context.Context, string, metav1.GetOptions) (T, error), name string) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return request(ctx, name, metav1.GetOptions{})
}

type lister[T metav1.ListInterface] func(context.Context, metav1.ListOptions) (T, error)

// list is get for a list.
func list[T metav1.ListInterface](ctx context.Context, c *Client, request lister[T], options metav1.ListOptions) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return request(ctx, options)
}

// eachPage keeps memory flat: only one page of whole objects is held at a time.
func eachPage[T metav1.ListInterface](ctx context.Context, c *Client, request lister[T], selector string, visit func(T)) error {
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: 500}); ; {
		page, err := list(ctx, c, request, options)
		if err != nil {
			return err
		}
		visit(page)
		if page.GetContinue() == "" || page.GetContinue() == options.Continue {
			return nil
		}
		options.Continue = page.GetContinue()
	}
}
