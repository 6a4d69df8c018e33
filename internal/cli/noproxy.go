package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/doctor"
	"github.com/clusterreach/clusterreach/proxy"
)

// clusterFlags describe a cluster, for noproxy and audit.
type clusterFlags struct {
	kube                  *kubeFlags
	preset, domain        string
	layout                proxy.Layout
	subnets, add, clients []string
	rangesOnly            bool
}

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := &clusterFlags{kube: addKubeFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&f.preset, "preset", "", "describe the default cluster of a `tool`, and ask no live one: kind, k3d, minikube, kwok, karmada, vcluster or kubeadm")
	flags.StringVar(&f.layout.Name, "name", "", "the preset's cluster `name`")
	flags.IntVar(&f.layout.ControlPlanes, "control-planes", 1, "the preset's control-plane nodes")
	flags.IntVar(&f.layout.Workers, "workers", 0, "the preset's worker nodes")
	flags.StringArrayVar(&f.subnets, "subnet", nil, "add a range in `CIDR` notation, such as the nodes' network")
	flags.StringVar(&f.domain, "domain", "", "the cluster's DNS `domain`")
	flags.StringArrayVar(&f.add, "add", nil, "add a name, address or range as an `entry`")
	flags.StringSliceVar(&f.clients, "client", nil, "consider only this `client` (default all)")
	flags.BoolVar(&f.rangesOnly, "ranges-only", false, "leave out the addresses that a range holds")
	completeWith(cmd, "preset", proxy.Kind, proxy.K3d, proxy.Minikube, proxy.Kwok, proxy.Karmada, proxy.VCluster, proxy.Kubeadm)
	completeWith(cmd, "client", proxy.Clients()...)
	return f
}

func parseClients(names []string) ([]proxy.Client, error) {
	var clients []proxy.Client
	for _, name := range names {
		client, err := proxy.ParseClient(name)
		if err != nil {
			return nil, badFlag("client", err)
		}
		clients = append(clients, client)
	}
	return clients, nil
}

// describe returns the cluster that the flags mean, and what could not be learned of it.
func (a *app) describe(cmd *cobra.Command, f *clusterFlags) (proxy.Cluster, clusterreach.Findings, error) {
	subnets, err := proxy.ParseSubnets(f.subnets...)
	if err != nil {
		return proxy.Cluster{}, nil, badFlag("subnet", err)
	}
	clients, err := parseClients(f.clients)
	if err != nil {
		return proxy.Cluster{}, nil, err
	}
	if _, err := (proxy.Env{}).Bypass(proxy.Cluster{Domain: f.domain}); err != nil {
		return proxy.Cluster{}, nil, badFlag("domain", err)
	}
	if _, err := (proxy.Env{}).Bypass(proxy.Cluster{Names: f.add}); err != nil {
		return proxy.Cluster{}, nil, badFlag("add", err)
	}
	cluster, findings, err := a.baseCluster(cmd, f)
	cluster.Names, cluster.Subnets = append(cluster.Names, f.add...), append(cluster.Subnets, subnets...)
	cluster.Domain, cluster.Clients, cluster.RangesOnly = cmp.Or(f.domain, cluster.Domain), clients, f.rangesOnly
	return cluster, findings, err
}

func (a *app) baseCluster(cmd *cobra.Command, f *clusterFlags) (proxy.Cluster, clusterreach.Findings, error) {
	if f.preset != "" {
		cluster, err := proxy.Preset(proxy.Tool(f.preset), f.layout)
		return cluster, nil, badFlag("preset", err)
	}
	for _, name := range []string{"name", "control-planes", "workers"} {
		if cmd.Flags().Changed(name) {
			return proxy.Cluster{}, nil, fmt.Errorf("--%s needs --preset", name)
		}
	}
	client, err := a.client(f.kube)
	if errors.Is(err, errNoCluster) {
		err = fmt.Errorf("%w; or pass --preset", err)
	}
	if err != nil {
		return proxy.Cluster{}, nil, err
	}
	defer client.Close()
	a.status.set("reading the cluster at " + client.Server())
	cluster, findings := client.ProxyCluster(cmd.Context())
	return cluster, findings, nil
}

func (a *app) noProxyCommand() *cobra.Command {
	var format, gateway string
	cmd := &cobra.Command{
		Use:   "noproxy",
		Short: "Print the NO_PROXY that sends a cluster's traffic past the proxy",
		Long: `Noproxy adds what a cluster needs to this environment's NO_PROXY. The result
goes to standard output, and remarks go to standard error. Every format but
list and java carries the proxy's password.`,
		Example: `  eval "$(` + a.name + ` noproxy --format sh)"` + "\n" + a.examples("noproxy --preset kind --name dev --subnet 172.18.0.0/16"),
		Args:    noArgs,
	}
	f := addClusterFlags(cmd)
	cmd.Flags().StringVar(&format, "format", string(proxy.FormatList), "list, env-file, sh, powershell, systemd, docker-config, kubernetes or java")
	cmd.Flags().StringVar(&gateway, "for-container", "", "move a proxy on loopback to this `host`, such as host.docker.internal")
	completeWith(cmd, "format", proxy.FormatList, proxy.FormatEnvFile, proxy.FormatSh, proxy.FormatPowerShell,
		proxy.FormatSystemd, proxy.FormatDockerConfig, proxy.FormatKubernetes, proxy.FormatJava)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.noProxy(cmd, f, format, gateway) }
	return cmd
}

func (a *app) noProxy(cmd *cobra.Command, f *clusterFlags, formatName, gateway string) error {
	format, err := proxy.ParseFormat(formatName)
	if err != nil {
		return badFlag("format", err)
	}
	env := a.env()
	var moved clusterreach.Findings
	if gateway != "" {
		if env, moved, err = env.ForContainer(gateway); err != nil {
			return badFlag("for-container", err)
		}
	}
	cluster, findings, err := a.describe(cmd, f)
	if err != nil {
		return err
	}
	if env, err = env.Bypass(cluster); err != nil {
		return err
	}
	rendered, err := env.Render(format)
	if err != nil {
		return err
	}
	readers := env
	if format == proxy.FormatJava {
		readers, cluster.Clients = proxy.FromEnviron(append(env.Environ(), "JAVA_TOOL_OPTIONS="+rendered)), []proxy.Client{proxy.Java}
	}
	result := doctor.NoProxy{Env: env, Missing: a.env().Missing(cluster)}
	result.Findings = slices.Concat(findings, conflicts(a.env().Audit(cluster)), moved, readers.Audit(cluster)).Sorted()
	return a.show(newNoProxyJSON(result), func() {
		a.out.write(rendered)
		a.warn(result.Findings)
	}, result.Findings.HasError())
}

// conflicts picks what the output has settled without being asked to.
func conflicts(audit clusterreach.Findings) clusterreach.Findings {
	return slices.DeleteFunc(audit, func(f clusterreach.Finding) bool { return f.Code != "proxy-conflict" && f.Code != "no-proxy-conflict" })
}

type noProxyJSON struct {
	NoProxy  proxy.List            `json:"noProxy"`
	Missing  proxy.List            `json:"missing"`
	Env      map[string]string     `json:"env"`
	Findings clusterreach.Findings `json:"findings"`
}

func newNoProxyJSON(n doctor.NoProxy) noProxyJSON {
	env := n.Env.Redacted()
	j := noProxyJSON{NoProxy: orEmpty(env.NoProxy()), Missing: orEmpty(n.Missing), Env: map[string]string{}, Findings: orEmpty(n.Findings)}
	for _, kv := range env.Environ() {
		name, value, _ := strings.Cut(kv, "=")
		j.Env[name] = value
	}
	return j
}

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Say what this environment's proxy settings get wrong for a cluster",
		Example: a.examples("audit", "audit --preset kind --name dev"),
		Args:    noArgs,
	}
	f := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, findings, err := a.describe(cmd, f)
		if err != nil {
			return err
		}
		if _, err := a.env().Render(proxy.FormatList); errors.Is(err, proxy.ErrTooLarge) {
			return err
		}
		verdict := "no proxy is set, so all traffic goes direct"
		if a.env().Enabled() {
			verdict, findings = "the cluster's traffic bypasses the proxy", append(a.env().Audit(cluster), findings...).Sorted()
		} else {
			findings = nil
		}
		return a.show(map[string]clusterreach.Findings{"findings": orEmpty(findings)}, func() {
			if len(findings) == 0 || findings[0].Severity == clusterreach.Note {
				a.out.line(a.out.mark(markGood) + verdict)
			}
			a.out.findings(findings)
		}, findings.HasError())
	}
	return cmd
}
