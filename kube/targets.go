package kube

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/healthz"
	"github.com/clusterreach/clusterreach/internal/flags"
	"github.com/clusterreach/clusterreach/internal/text"
)

// The label selectors of the components' pods.
const (
	controlPlanePods = "component in (kube-apiserver,etcd,kube-scheduler,kube-controller-manager)"
	kubeProxyPods    = "k8s-app=kube-proxy"
)

func (c *Client) readPods(selector string, visit func(*corev1.Pod)) read {
	return read{"the pods in kube-system", "list on pods in kube-system", func(ctx context.Context) error {
		return eachPage(ctx, c, c.api.CoreV1().Pods(metav1.NamespaceSystem).List, selector, func(page *corev1.PodList) {
			for i := range page.Items {
				visit(&page.Items[i])
			}
		})
	}}
}

// discover finds the components' pods, and the kubelets if they are expected.
func (c *Client) discover(ctx context.Context, options HealthOptions) ([]healthz.Target, clusterreach.Findings) {
	var planes, proxies, kubelets []healthz.Target
	collect := func(into *[]healthz.Target) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			t, ok := liveTarget(pod)
			if options.Tunnel && onLoopback(t.URL) {
				t.Prober = c.podProber(pod)
			}
			if ok {
				*into = append(*into, t)
			}
		}
	}
	alive := make(map[string]bool) // by node; absent if that is unknown
	wantKubelets, wantProxies := slices.Contains(options.Expect, healthz.Kubelet), slices.Contains(options.Expect, healthz.KubeProxy)
	reads := []read{c.readPods(controlPlanePods, collect(&planes))}
	if wantProxies {
		reads = append(reads, c.readPods(kubeProxyPods, collect(&proxies)))
	}
	if wantKubelets || wantProxies {
		reads = append(reads, c.readAllNodes(func(node *corev1.Node) {
			alive[node.Name] = isAlive(node)
			if wantKubelets {
				kubelets = append(kubelets, kubeletTarget(node, options.Liveness))
			}
		}))
	}
	findings := unlearned(reads, runAll(ctx, reads))
	findings = append(findings, c.learnAlive(ctx, planes, alive)...)

	targets := slices.Concat(planes, proxies)
	for i, t := range targets {
		if up, known := alive[t.Instance]; !known {
			targets[i].Reported = unreported("its node is unknown, so its pod's status may be stale")
		} else if !up {
			targets[i].Reported = unreported("its node is down, so its pod's status is stale")
		}
	}
	targets = append(targets, kubelets...)
	slices.SortStableFunc(targets, func(a, b healthz.Target) int { return strings.Compare(a.Instance, b.Instance) })
	return targets, findings.Sorted()
}

func onLoopback(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || u.Hostname() == "localhost"
}

// learnAlive adds the nodes of the given targets to alive.
func (c *Client) learnAlive(ctx context.Context, targets []healthz.Target, alive map[string]bool) clusterreach.Findings {
	const most = 32 // far more control-plane nodes than any cluster has
	var names []string
	for _, t := range targets {
		if _, known := alive[t.Instance]; !known && !slices.Contains(names, t.Instance) && len(names) < most {
			names = append(names, t.Instance)
		}
	}
	up, reads := make([]bool, len(names)), make([]read, len(names))
	for i, name := range names {
		reads[i] = read{"the control plane's nodes", "get on nodes", func(ctx context.Context) error {
			node, err := get(ctx, c, c.api.CoreV1().Nodes().Get, name)
			up[i] = err == nil && isAlive(node)
			return err
		}}
	}
	errs := runAll(ctx, reads)
	for i, err := range errs {
		if err == nil || apierrors.IsNotFound(err) {
			alive[names[i]] = up[i]
		}
	}
	return unlearned(reads, errs)
}

// isAlive reports whether a node's kubelet is reporting. One that says NotReady,
// as each does until there is a network plugin, still tells the truth of its pods.
func isAlive(node *corev1.Node) bool {
	status := readyCondition(node).Status
	return status == corev1.ConditionTrue || status == corev1.ConditionFalse
}

func unreported(why string) healthz.Verdict {
	return healthz.Verdict{Status: healthz.Unknown, Evidence: healthz.ByNothing, Message: why}
}

// kubeletTarget has no URL: a kubelet serves its health on loopback only.
func kubeletTarget(node *corev1.Node, liveness bool) healthz.Target {
	t := healthz.Target{Component: healthz.Kubelet, Instance: node.Name, Discovered: true}
	switch ready := readyCondition(node); {
	case ready.Status == corev1.ConditionTrue:
		t.Reported = healthz.Verdict{Status: healthz.Healthy, Evidence: healthz.ByNode, Message: "its node is Ready"}
	case liveness && isAlive(node):
		t.Reported = healthz.Verdict{Status: healthz.Healthy, Evidence: healthz.ByNode, Message: "it reports, though its node is not Ready"}
	case ready.Status == "":
		t.Reported = unreported("its node has no Ready condition")
	default:
		t.Reported = healthz.Verdict{
			Status: healthz.Unhealthy, Evidence: healthz.ByNode, Message: "its node is not Ready: " + text.Short(cmp.Or(ready.Message, ready.Reason, "no reason given"), 200),
		}
	}
	return t
}

// liveTarget returns the target for a pod that the cluster has placed.
func liveTarget(pod *corev1.Pod) (healthz.Target, bool) {
	component, container := componentOf(pod)
	// A finished pod is a job or was replaced, unless it is a static one.
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if container == nil || pod.Spec.NodeName == "" || finished && !static {
		return healthz.Target{}, false
	}
	host, _ := netip.ParseAddr(cmp.Or(pod.Status.PodIP, pod.Status.HostIP))
	t, err := healthz.FromRemoteFlags(component, argsOf(component, container), host)
	if err != nil {
		t = healthz.Target{Component: component, Discovered: true}
	}
	t.Instance, t.Reported = pod.Spec.NodeName, unreported("its pod has no Ready condition")
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			t.Reported = healthz.Verdict{Status: healthz.Healthy, Evidence: healthz.ByPod, Message: "its pod is Ready"}
		} else if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionFalse && containersDown(pod) != "" {
			t.Reported = healthz.Verdict{Status: healthz.Unhealthy, Evidence: healthz.ByPod, Message: "its pod is not Ready: " + containersDown(pod)}
		}
	}
	return t, true
}

// containersDown says why a pod is not ready. It returns "" if its containers
// all are: the node controller marks every pod of a NotReady node so.
func containersDown(pod *corev1.Pod) string {
	for _, s := range pod.Status.ContainerStatuses {
		if !s.Ready {
			return text.Short(cmp.Or(deref(s.State.Waiting).Reason, deref(s.State.Terminated).Reason, "its readiness probe fails"), 100)
		}
	}
	if len(pod.Status.ContainerStatuses) > 0 {
		return ""
	}
	return "no container has started"
}

// componentOf returns the component that a pod runs and the container that runs
// it, or a nil container.
func componentOf(pod *corev1.Pod) (healthz.Component, *corev1.Container) {
	known := []healthz.Component{healthz.APIServer, healthz.Etcd, healthz.Scheduler, healthz.ControllerManager, healthz.KubeProxy}
	for i, container := range pod.Spec.Containers {
		names := []string{container.Name}
		if len(container.Command) > 0 {
			names = append(names, path.Base(container.Command[0]))
		}
		for _, name := range names {
			if c := healthz.ComponentNamed(name); slices.Contains(known, c) {
				return c, &pod.Spec.Containers[i]
			}
		}
	}
	c := healthz.ComponentNamed(pod.Labels["component"])
	if slices.Contains(known, c) && pod.Labels["tier"] == "control-plane" && len(pod.Spec.Containers) > 0 {
		return c, &pod.Spec.Containers[0]
	}
	return "", nil
}

// argsOf returns a container's arguments. What its probe tells of the port comes
// first, as flags that the real ones override: the port may be set in a file.
func argsOf(component healthz.Component, container *corev1.Container) []string {
	args := slices.Concat(container.Command, container.Args)
	probe := deref(cmp.Or(container.ReadinessProbe, container.LivenessProbe)).HTTPGet
	if probe == nil {
		return args
	}
	number := probe.Port.IntValue()
	for _, p := range container.Ports {
		if p.Name != "" && p.Name == probe.Port.StrVal {
			number = int(p.ContainerPort)
		}
	}
	port, secure := strconv.Itoa(number), probe.Scheme == corev1.URISchemeHTTPS
	var implied []string
	switch given := flags.Parse(args); {
	case number == 0:
	case component == healthz.Etcd:
		if given["listen-client-urls"] == "" {
			scheme := strings.ToLower(string(cmp.Or(probe.Scheme, corev1.URISchemeHTTP)))
			implied = []string{"--listen-metrics-urls=" + scheme + "://" + net.JoinHostPort(cmp.Or(probe.Host, "0.0.0.0"), port)}
		}
	case component == healthz.KubeProxy:
		implied = []string{"--healthz-port=" + port}
	case secure:
		implied = []string{"--secure-port=" + port, "--bind-address=" + probe.Host}
		if component == healthz.APIServer {
			implied = []string{"--secure-port=" + port, "--advertise-address=" + probe.Host}
		}
	case component != healthz.APIServer:
		implied = []string{"--secure-port=0", "--port=" + port, "--address=" + probe.Host}
	}
	return append(implied, args...)
}
