// Package healthz tells whether a control plane is healthy, wherever its parts
// run. It replaces ComponentStatus, which dials fixed loopback ports and so
// calls healthy components dead.
//
// A [Checker] gathers the evidence: direct probes, the API server's own check
// of etcd, pods' readiness and leader leases. Each verdict is healthy, unhealthy
// or unknown, and names the evidence for it. That a discovered address cannot
// be reached from here is never by itself unhealthy.
//
// Package kube discovers the targets and reads the leases of a live cluster.
package healthz
