package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/healthz"
)

// HealthOptions say what to check. The zero value checks the API server, etcd,
// the scheduler and the controller manager.
type HealthOptions struct {
	// Targets, Expect, Liveness and Exclude are as in
	// [healthz.Checker]. Kubelets and kube-proxy are checked only if expected.
	Targets  []healthz.Target
	Expect   []healthz.Component
	Liveness bool
	Exclude  []string

	// Tunnel asks the components that are bound to their host's loopback through
	// a port-forward. Without it, their pods and leases are the evidence.
	Tunnel bool
}

// Health reports on the control plane, as [healthz.Checker.Check] does, from
// the API server's checks, the pods in kube-system, their nodes and the leader
// leases. A component that a managed cluster hides gets what its lease shows.
func (c *Client) Health(ctx context.Context, options HealthOptions) (healthz.Report, error) {
	return c.Checker(ctx, options).Check(ctx)
}

// WaitHealthy is [Client.Health] until every component is healthy or ctx ends,
// as [healthz.Checker.Wait] does.
func (c *Client) WaitHealthy(ctx context.Context, options HealthOptions) (healthz.Report, error) {
	return c.Checker(ctx, options).Wait(ctx)
}

// Checker returns the checker behind [Client.Health], for a caller that wants
// to tune it. It runs an exec plugin first, if there is one.
func (c *Client) Checker(ctx context.Context, options HealthOptions) healthz.Checker {
	checker := healthz.Checker{
		Prober: c.prober, APIServer: c.server, Lease: c.lease,
		Targets: options.Targets, Expect: options.Expect, Liveness: options.Liveness, Exclude: options.Exclude,
		Discover: func(ctx context.Context) ([]healthz.Target, clusterreach.Findings) { return c.discover(ctx, options) },
	}
	if fault := c.login(ctx); fault != nil {
		// What the API server tells anyone is all that is left.
		checker.Prober = checker.Prober.Anonymous()
		checker.Prober.Wrap = func(http.RoundTripper) http.RoundTripper { return failing(fault) }
		checker.Lease, checker.Discover = nil, nil
	}
	return checker
}

func (c *Client) lease(ctx context.Context, component healthz.Component) (healthz.Lease, error) {
	name := "kube-" + string(component)
	lease, err := get(ctx, c, c.api.CoordinationV1().Leases(metav1.NamespaceSystem).Get, name)
	if err == nil {
		return healthz.Lease{
			Holder:   deref(lease.Spec.HolderIdentity),
			Renewed:  deref(lease.Spec.RenewTime).Time,
			Duration: time.Duration(deref(lease.Spec.LeaseDurationSeconds)) * time.Second,
		}, nil
	}
	if isAnswer(err) {
		if old, ok := c.oldLease(ctx, name); ok {
			return old, nil
		}
	}
	if apierrors.IsNotFound(err) {
		return healthz.Lease{}, healthz.ErrNoLease
	}
	return healthz.Lease{}, read{rule: "get on leases.coordination.k8s.io in kube-system"}.failure(err)
}

// oldLease reads the record that clusters up to 1.19 keep in an annotation.
func (c *Client) oldLease(ctx context.Context, name string) (healthz.Lease, bool) {
	endpoints, err := get(ctx, c, c.api.CoreV1().Endpoints(metav1.NamespaceSystem).Get, name)
	if err != nil {
		return healthz.Lease{}, false
	}
	var record struct {
		HolderIdentity       string
		RenewTime            time.Time
		LeaseDurationSeconds int32
	}
	err = json.Unmarshal([]byte(endpoints.Annotations["control-plane.alpha.kubernetes.io/leader"]), &record)
	return healthz.Lease{Holder: record.HolderIdentity, Renewed: record.RenewTime, Duration: time.Duration(record.LeaseDurationSeconds) * time.Second}, err == nil
}

// ComponentStatuses returns a report as the ComponentStatus API would, for its
// old callers: one item each for "scheduler", "controller-manager" and "etcd-0",
// as far as they were checked. Unlike there, a condition may be Unknown.
func ComponentStatuses(report healthz.Report) []corev1.ComponentStatus {
	var statuses []corev1.ComponentStatus
	for _, component := range []healthz.Component{healthz.Scheduler, healthz.ControllerManager, healthz.Etcd} {
		status := report.Status(component)
		i := slices.IndexFunc(report.Components, func(r healthz.Result) bool { return r.Component == component && r.Status == status })
		if i < 0 {
			continue
		}
		condition := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionUnknown, Message: report.Components[i].Message}
		switch status {
		case healthz.Healthy:
			condition.Status, condition.Message = corev1.ConditionTrue, "ok"
		case healthz.Unhealthy:
			condition.Status, condition.Error = corev1.ConditionFalse, condition.Message
		case healthz.Unknown:
		}
		name := string(component)
		if component == healthz.Etcd {
			name += "-0"
		}
		statuses = append(statuses, corev1.ComponentStatus{ObjectMeta: metav1.ObjectMeta{Name: name}, Conditions: []corev1.ComponentCondition{condition}})
	}
	return statuses
}
