package kube

import (
	"context"
	"crypto/x509"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/internal/flags"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/proxy"
)

// ProxyCluster describes the live cluster for [proxy.Env.Bypass] and
// [proxy.Env.Audit]. It reads the nodes, ServiceCIDR objects, kubeadm's and
// kube-proxy's configuration, the control plane's flags and the names in the API
// server's certificate. The findings say what it could not learn.
//
// If a proxy is set, it also tries the API server anonymously without it. A
// server that answers only through the proxy is left out of the description.
func (c *Client) ProxyCluster(ctx context.Context) (proxy.Cluster, clusterreach.Findings) {
	var (
		fromNodes, fromFlags, fromCIDRs, fromKubeProxy description
		kubeadm                                        kubeadmCluster
		advertised                                     []netip.AddrPort
		d                                              description
		way                                            serverWay
		looking                                        sync.WaitGroup
	)
	looking.Go(func() { way = c.findWay(ctx) })
	findings, fault := c.survey(ctx,
		c.readAllNodes(fromNodes.addNode), c.readFlags(&fromFlags), c.readServiceCIDRs(&fromCIDRs), c.readKubeProxy(&fromKubeProxy),
		c.readKubeadm(&kubeadm), c.readAdvertised(&advertised), c.readAPIService(&d.Addrs))
	looking.Wait()

	for _, part := range []description{fromNodes, fromFlags, fromCIDRs, fromKubeProxy} {
		d.Names, d.Addrs = append(d.Names, part.Names...), append(d.Addrs, part.Addrs...)
		d.PodSubnets, d.ServiceSubnets = append(d.PodSubnets, part.PodSubnets...), append(d.ServiceSubnets, part.ServiceSubnets...)
	}
	for _, a := range advertised {
		d.Addrs = append(d.Addrs, a.Addr())
	}
	d.addKubeadm(kubeadm)
	d.addCertificate(way.leaf)
	if fault == nil {
		findings = append(findings, d.unknowns()...)
	}
	findings = append(findings, d.placeServer(way)...)
	return proxy.Cluster(d), findings.Sorted()
}

// A description collects a proxy.Cluster from text that may be anything.
type description proxy.Cluster

func isName(s string) bool {
	last := s[strings.LastIndexByte(s, '.')+1:]
	return len(validation.IsDNS1123Subdomain(s)) == 0 && strings.Trim(last, "0123456789-") != ""
}

func (d *description) addHost(host string) {
	if a, err := netip.ParseAddr(host); err == nil {
		d.Addrs = append(d.Addrs, a)
	} else if host = strings.ToLower(host); isName(strings.TrimSuffix(host, ".")) {
		d.Names = append(d.Names, host)
	}
}

func addSubnets(to *[]netip.Prefix, cidrs ...string) {
	for _, s := range cidrs {
		subnets, _ := proxy.ParseSubnets(s) // no component would have started with a bad one
		*to = append(*to, subnets...)
	}
}

func (d *description) addNode(node *corev1.Node) {
	d.addHost(node.Name)
	for _, a := range node.Status.Addresses {
		if a.Address != node.Name {
			d.addHost(a.Address)
		}
	}
	addSubnets(&d.PodSubnets, node.Spec.PodCIDR)
	addSubnets(&d.PodSubnets, node.Spec.PodCIDRs...)
}

func (d *description) addKubeadm(k kubeadmCluster) {
	addSubnets(&d.PodSubnets, k.Networking.PodSubnet)
	addSubnets(&d.ServiceSubnets, k.Networking.ServiceSubnet)
	if isName(k.Networking.DNSDomain) {
		d.Domain = k.Networking.DNSDomain
	}
	if u, err := probe.ParseURL(k.ControlPlaneEndpoint); err == nil {
		d.addHost(u.Hostname())
	}
}

// addCertificate leaves out wildcards, which a provider shares between clusters,
// and the Service names that the domain covers.
func (d *description) addCertificate(leaf *x509.Certificate) {
	if leaf == nil {
		return
	}
	for _, name := range leaf.DNSNames {
		_, domain, isService := strings.Cut(name+".", ".svc.")
		if domain = strings.TrimSuffix(domain, "."); !isService {
			d.addHost(name)
		} else if d.Domain == "" && isName(domain) && strings.HasPrefix(name, "kubernetes.default.") {
			d.Domain = domain
		}
	}
	for _, ip := range leaf.IPAddresses {
		if !ip.IsLoopback() && !ip.IsLinkLocalUnicast() {
			d.addHost(ip.String())
		}
	}
}

func (d *description) unknowns() clusterreach.Findings {
	var findings clusterreach.Findings
	unknown := func(is bool, message, fix string) {
		if is {
			findings = append(findings, clusterreach.Finding{Severity: clusterreach.Note, Code: "not-learned", Message: message, Fix: fix})
		}
	}
	unknown(len(d.ServiceSubnets) == 0, "the cluster does not show its Service range", "add that subnet yourself")
	unknown(len(d.PodSubnets) == 0, "the cluster does not show its pod range", "add that subnet yourself; the network plugin knows it")
	unknown(d.Domain == "", "the cluster does not show its DNS domain, so cluster.local is assumed", "give the domain yourself if it is another")
	return findings
}

// kubeadmCluster is the part of kubeadm's ClusterConfiguration that is the same
// in every version.
type kubeadmCluster struct {
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	Networking           struct {
		DNSDomain     string `json:"dnsDomain"`
		PodSubnet     string `json:"podSubnet"`
		ServiceSubnet string `json:"serviceSubnet"`
	} `json:"networking"`
}

func (c *Client) readKubeadm(into *kubeadmCluster) read {
	return readConfig(c, "kubeadm's settings", "kubeadm-config", "ClusterConfiguration", func(k kubeadmCluster) { *into = k })
}

func (c *Client) readKubeProxy(into *description) read {
	type config struct {
		ClusterCIDR string `json:"clusterCIDR"`
	}
	return readConfig(c, "kube-proxy's settings", "kube-proxy", "config.conf", func(k config) { addSubnets(&into.PodSubnets, k.ClusterCIDR) })
}

// readConfig reads YAML from a key of a ConfigMap in kube-system.
func readConfig[T any](c *Client, what, name, key string, use func(T)) read {
	return read{what, "get on configmaps/" + name + " in kube-system", func(ctx context.Context) error {
		configMap, err := get(ctx, c, c.api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get, name)
		if err != nil {
			return err
		}
		var config T
		if err := yaml.Unmarshal([]byte(configMap.Data[key]), &config); err != nil {
			return &probe.Error{Cause: probe.Unknown, Message: "the ConfigMap " + name + " is malformed", Hint: "correct its " + key}
		}
		use(config)
		return nil
	}}
}

func (c *Client) readAllNodes(visit func(*corev1.Node)) read {
	return read{"the nodes", "list on nodes", func(ctx context.Context) error {
		return eachPage(ctx, c, c.api.CoreV1().Nodes().List, "", func(page *corev1.NodeList) {
			for i := range page.Items {
				visit(&page.Items[i])
			}
		})
	}}
}

func (c *Client) readServiceCIDRs(into *description) read {
	return read{"the ServiceCIDR objects", "list on servicecidrs.networking.k8s.io", func(ctx context.Context) error {
		all, err := list(ctx, c, c.api.NetworkingV1().ServiceCIDRs().List, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range all.Items {
			addSubnets(&into.ServiceSubnets, item.Spec.CIDRs...)
		}
		return nil
	}}
}

func (c *Client) readFlags(into *description) read {
	return c.readPods(controlPlanePods, func(pod *corev1.Pod) {
		for _, container := range pod.Spec.Containers {
			f := flags.Parse(slices.Concat(container.Command, container.Args))
			addSubnets(&into.ServiceSubnets, f["service-cluster-ip-range"])
			addSubnets(&into.PodSubnets, f["cluster-cidr"])
		}
	})
}
