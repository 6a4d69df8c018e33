package kube

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/resolve"
)

// An endpoint needs a few nodes, however many there are.
const (
	samplePage     = 16
	maxSamplePages = 8
	maxServing     = 4
)

// A Query says which server to find, and for whom. The zero Query asks for the
// cluster's API server, from where we are.
type Query struct {
	// Service names a Service and one of its ports. Until the Service exists, its
	// other fields stand in for it, such as a NodePort that it will be given.
	Service resolve.Service
	From    resolve.Vantage

	// Override, Published and Sources are as in [resolve.Facts].
	Override  string
	Published []resolve.PublishedPort
	Sources   []resolve.Source

	// Nodes are known without the API, as from [resolve.ParseInspect]. What the
	// API says of a node with the same name counts first.
	Nodes []resolve.Node
}

// Plan gathers the facts and ranks the candidates. It never lists every node.
// What it cannot read is a finding; an error means that the query is wrong.
func (c *Client) Plan(ctx context.Context, q Query) (resolve.Plan, error) {
	facts := resolve.Facts{
		Server: c.server, Service: q.Service, Override: q.Override, Published: q.Published, Sources: q.Sources, Nodes: q.Nodes,
		DockerHost: c.dockerHost, Local: c.local(), InPod: c.inPod(),
	}
	if c.prober.TLS != nil {
		facts.ServerName = c.prober.TLS.ServerName
	}
	if _, err := resolve.NewPlan(facts, q.From); err != nil {
		return resolve.Plan{}, err // before anything is asked
	}
	findings, err := c.gatherFacts(ctx, &facts)
	if err != nil {
		return resolve.Plan{}, err
	}
	plan, err := resolve.NewPlan(facts, q.From)
	plan.Findings = append(plan.Findings, findings...).Sorted()
	return plan, err
}

func (c *Client) gatherFacts(ctx context.Context, facts *resolve.Facts) (clusterreach.Findings, error) {
	var nodes, serving []resolve.Node
	var cluster kubeadmCluster
	var badPort error
	forService := strings.TrimSpace(facts.Service.Name) != ""
	reads := []read{
		{"the nodes", "list on nodes", func(ctx context.Context) (err error) {
			nodes, err = c.sampleNodes(ctx, forService)
			return err
		}},
		{run: func(ctx context.Context) error {
			_ = c.readKubeadm(&cluster).run(ctx) // only for the DNS domain, which has a default
			return nil
		}},
	}
	if facts.Service.Unread = forService; forService {
		reads = append(reads, read{"the Service's ports", "get on services, and list on endpointslices, in that namespace", func(ctx context.Context) error {
			service, err := c.getService(ctx, facts.Service)
			if facts.Service.Unread = !apierrors.IsNotFound(err); err != nil {
				return err
			}
			if facts.Service, badPort = ConvertService(service, portOf(facts.Service)); facts.Service.LocalTraffic {
				serving, err = c.servingNodes(ctx, &facts.Service)
			}
			return err
		}})
	} else {
		reads = append(reads, c.readAdvertised(&facts.Advertised), c.readAPIService(&facts.Service.ClusterIPs))
	}
	findings, _ := c.survey(ctx, reads...)
	facts.Nodes = uniqueNodes(slices.Concat(nodes, serving, facts.Nodes))
	if isName(cluster.Networking.DNSDomain) {
		facts.Domain = cluster.Networking.DNSDomain
	}
	return findings, badPort
}

func (c *Client) getService(ctx context.Context, s resolve.Service) (*corev1.Service, error) {
	clean := func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
	return get(ctx, c, c.api.CoreV1().Services(cmp.Or(clean(s.Namespace), metav1.NamespaceDefault)).Get, clean(s.Name))
}

func portOf(s resolve.Service) string {
	if s.Port != 0 {
		return strconv.Itoa(int(s.Port))
	}
	return s.PortName
}

func uniqueNodes(nodes []resolve.Node) []resolve.Node {
	slices.SortStableFunc(nodes, func(a, b resolve.Node) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(nodes, func(a, b resolve.Node) bool { return a.Name == b.Name })
}

// sampleNodes returns the control-plane nodes, and the first of the others if
// they are wanted or no node has a role.
func (c *Client) sampleNodes(ctx context.Context, others bool) ([]resolve.Node, error) {
	var nodes []resolve.Node
	add := func(options metav1.ListOptions) (string, error) {
		page, err := list(ctx, c, c.api.CoreV1().Nodes().List, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			nodes = append(nodes, ConvertNode(&page.Items[i]))
		}
		return page.Continue, nil
	}
	for _, label := range []string{controlPlaneLabel, masterLabel} {
		// Version 0 is answered from memory. Otherwise the server would read every node from etcd.
		if _, err := add(metav1.ListOptions{LabelSelector: label, ResourceVersion: "0", Limit: samplePage}); err != nil {
			return nodes, err
		}
	}
	if len(nodes) > 0 && !others {
		return nodes, nil
	}
	options := metav1.ListOptions{Limit: samplePage}
	for range maxSamplePages {
		var err error
		options.Continue, err = add(options)
		if err != nil || options.Continue == "" || slices.ContainsFunc(nodes, func(n resolve.Node) bool { return n.Ready }) {
			return nodes, err
		}
	}
	return nodes, nil
}

// servingNodes finds the first nodes that have a ready pod of the Service.
func (c *Client) servingNodes(ctx context.Context, s *resolve.Service) ([]resolve.Node, error) {
	backends, err := c.backends(ctx, s.Namespace, s.Name)
	if err != nil {
		return nil, err
	}
	for _, b := range backends {
		if b.node != "" {
			s.ServingNodes = append(s.ServingNodes, b.node)
		}
	}
	slices.Sort(s.ServingNodes)
	s.ServingNodes = slices.Compact(s.ServingNodes)
	var nodes []resolve.Node
	for _, name := range s.ServingNodes[:min(len(s.ServingNodes), maxServing)] {
		if node, err := get(ctx, c, c.api.CoreV1().Nodes().Get, name); err == nil {
			nodes = append(nodes, ConvertNode(node))
		}
	}
	return nodes, nil
}
