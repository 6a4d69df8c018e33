//go:build e2e && linux

package lab

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AddNode makes the Ready control-plane Node that a kubelet on h would.
func (c *Cluster) AddNode(h *Host, internalIP, podCIDR string) {
	l := c.host.lab
	l.t.Helper()
	_, err := c.API.CoreV1().Nodes().Create(l.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: h.Name, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}},
		Spec:       corev1.NodeSpec{PodCIDR: podCIDR},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: internalIP}, {Type: corev1.NodeHostName, Address: h.Name}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
		},
	}, metav1.CreateOptions{})
	l.check(err)
}

// AddPod makes a pod as if the kubelet on a node had started it and found it ready.
func (c *Cluster) AddPod(pod *corev1.Pod, node *Host, ip string) {
	l := c.host.lab
	l.t.Helper()
	pod.Spec.NodeName = node.Name
	pods := c.API.CoreV1().Pods(pod.Namespace)
	pod, err := pods.Create(l.t.Context(), pod, metav1.CreateOptions{})
	l.check(err)
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, ip
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = pods.UpdateStatus(l.t.Context(), pod, metav1.UpdateOptions{})
	l.check(err)
}
