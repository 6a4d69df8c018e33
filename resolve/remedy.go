package resolve

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/probe"
)

func (s *site) serviceName() string { return s.Service.Namespace + "/" + s.Service.Name }

// pending says what the cluster has yet to assign, if anything.
func (s *site) pending() string {
	switch svc := s.Service; {
	case svc.Name == "", svc.Unread, s.Tunnel.IsValid():
	case svc.Type == "" && len(svc.ClusterIPs) == 0 && len(svc.Ingress) == 0:
		return "does not exist yet"
	case svc.Type == LoadBalancer && len(svc.Ingress) == 0:
		return "has no load-balancer address yet"
	case svc.Type == NodePort && svc.NodePort == 0:
		return "has no NodePort yet"
	case svc.LocalTraffic && svc.NodePort != 0 && len(svc.ServingNodes) == 0:
		return "has no ready pod yet, and only a node with one will answer (externalTrafficPolicy: Local)"
	}
	return ""
}

func (p *planner) remarkPending() {
	if pending := p.pending(); pending != "" {
		p.remark(clusterreach.Note, "pending", "Service "+p.serviceName()+" "+pending, "plan again later, or wait for the endpoint")
	}
}

// remarkUnroutable warns, before anything is deployed, of nodes that are
// containers in a VM, as with kind or k3d on Docker Desktop.
func (p *planner) remarkUnroutable() {
	if p.From != FromHost || !p.looksLocal() || len(p.Local) == 0 || len(p.Nodes) == 0 || p.Service.Type == ClusterIP {
		return
	}
	published := slices.ContainsFunc(p.Candidates, func(c Candidate) bool {
		return c.Source == SourcePublishedPort || c.Source == SourceLoadBalancer
	})
	if !published && !p.standsAt(FromNetwork) {
		p.remark(clusterreach.Warning, "nodes-not-routable",
			"the API server is reached through this machine's loopback, and the nodes are on none of its networks, so a NodePort is probably out of reach",
			p.publishAdvice())
	}
}

// publishAdvice says how to get a NodePort out of a node container.
func (s *site) publishAdvice() string {
	port := "NODEPORT"
	if s.Service.NodePort != 0 {
		port = strconv.Itoa(int(s.Service.NodePort))
	}
	kind := fmt.Sprintf("add extraPortMappings: [{containerPort: %s, hostPort: %[1]s}] to a node in kind's configuration", port)
	k3d := fmt.Sprintf("pass --port %s:%[1]s@server:0 to k3d", port)
	advice := kind + ", or " + k3d
	if len(s.Nodes) > 0 && strings.HasPrefix(s.Nodes[0].Name, "k3d-") {
		advice = k3d
	} else if len(s.Nodes) > 0 && strings.HasSuffix(s.Nodes[0].Name, "-control-plane") {
		advice = kind
	}
	return advice + "; or use a tunnel"
}

// remedy says what to change when every candidate has failed.
func (s *site) remedy(candidates []Candidate) clusterreach.Finding {
	failed := func(source Source, causes ...probe.Cause) bool {
		return slices.ContainsFunc(candidates, func(c Candidate) bool {
			return c.Source == source && c.Fault != nil && slices.Contains(causes, c.Fault.Cause)
		})
	}
	f := clusterreach.Finding{Severity: clusterreach.Error, Code: "no-endpoint", Message: "no address of Service " + s.serviceName() + " works from here"}
	switch svc := s.Service; {
	case s.Tunnel.IsValid() && len(candidates) == 1 && candidates[0].Fault != nil:
		return candidates[0].Fault.Finding()
	case svc.Name == "":
		f.Message, f.Fix = "no address of the API server is known for this vantage", "give an address, or a kubeconfig whose server answers"
	case svc.Unread && svc.NodePort == 0:
		f.Message += ": it could not be read"
		f.Fix = "make it readable, or give its address"
	case s.pending() != "":
		f.Message += ": it " + s.pending()
		f.Fix = "wait for it, or check its name"
	case svc.NodePort == 0 && len(svc.Ingress) == 0:
		f.Message += ": it has neither a NodePort nor a load balancer"
		f.Fix = "change its type, or use a tunnel"
	case failed(SourceNode, probe.Refused):
		f.Message += ": a node is within reach, but refuses the NodePort"
		f.Fix = "check that the Service has a ready pod, and that kube-proxy's --nodeport-addresses holds that address"
	case s.looksLocal() && failed(SourceNode, probe.NoRoute, probe.Timeout):
		f.Message += ": the nodes are out of reach, and the NodePort is not published"
		f.Fix = s.publishAdvice()
	case !s.looksLocal() && failed(SourceKubeconfig, probe.Refused):
		f.Message += ": the kubeconfig's host is within reach, but refuses the NodePort"
		f.Fix = "check that the Service has a ready pod, and start kube-proxy with --nodeport-addresses=0.0.0.0/0 or a range that holds " +
			s.server.Hostname() + "; or use a tunnel"
	default:
		f.Fix = "see why each candidate fails, or use a tunnel"
	}
	return f
}
