package kube

import (
	"context"
	"crypto/x509"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/clusterreach/clusterreach"
	"github.com/clusterreach/clusterreach/internal/text"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/proxy"
)

// A serverWay is how the API server can be reached.
type serverWay struct {
	host            string
	proxied, direct bool              // it answered that way
	leaf            *x509.Certificate // its certificate, if that was verified
	undecided       bool              // a proxy applies, and it answered neither way
}

func (c *Client) findWay(ctx context.Context) serverWay {
	u, err := url.Parse(c.server)
	if err != nil || c.server == "" {
		return serverWay{}
	}
	way := serverWay{host: u.Hostname()}
	var mu sync.Mutex
	try := func(p probe.Prober) (via string) {
		result, err := p.Check(ctx, c.server+"/version")
		fault := probe.Explain(err)
		// With the wrong name, the chain is still good: it is this cluster's.
		ours := result.Verified || fault != nil && fault.Cause == probe.CertWrongName && fault.Stage == probe.StageTLS && p.TLS != nil && p.TLS.RootCAs != nil
		mu.Lock()
		defer mu.Unlock()
		if ours || fault == nil || fault.Stage == probe.StageHTTP && result.StatusCode != 0 {
			way.proxied, way.direct = way.proxied || result.Via != "", way.direct || result.Via == ""
		}
		if result.Verified && len(result.Certificates) > 0 && p.TLS != nil && p.TLS.RootCAs != nil {
			way.leaf = result.Certificates[0]
		}
		return result.Via
	}
	configured := c.prober.Anonymous()
	var looking sync.WaitGroup
	if configured.Proxy != nil || c.env.Route(proxy.ClientGo, u).Via != "" {
		direct := configured
		direct.Proxy, direct.ProxyEnv = nil, new(proxy.Env)
		looking.Go(func() { try(direct) })
	}
	via := try(configured)
	looking.Wait()
	way.undecided = via != "" && !way.proxied && !way.direct
	return way
}

// placeServer puts the API server on the list, or keeps it and all that would
// cover it off.
func (d *description) placeServer(way serverWay) clusterreach.Findings {
	host := text.Line(way.host)
	if !way.proxied || way.direct {
		if d.addHost(way.host); way.undecided {
			return clusterreach.Findings{{
				Severity: clusterreach.Note, Code: "server-route-unknown",
				Message: "the API server " + host + " answers neither through the proxy nor without it, and is listed",
				Fix:     "take it off the list if it needs the proxy",
			}}
		}
		return nil
	}
	ip, _ := netip.ParseAddr(way.host)
	d.Names = slices.DeleteFunc(d.Names, func(name string) bool { return strings.HasSuffix("."+way.host, "."+name) })
	d.Addrs = slices.DeleteFunc(d.Addrs, func(a netip.Addr) bool { return a.Unmap() == ip })
	for _, subnets := range []*[]netip.Prefix{&d.PodSubnets, &d.ServiceSubnets} {
		*subnets = slices.DeleteFunc(*subnets, func(p netip.Prefix) bool { return p.Contains(ip) })
	}
	return clusterreach.Findings{{
		Severity: clusterreach.Note, Code: "server-needs-proxy",
		Message: "the API server " + host + " answers only through the proxy, so it stays off the list",
		Fix:     "add it for the nodes and pods, which do reach it directly",
	}}
}
