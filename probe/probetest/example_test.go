package probetest_test

import (
	"context"
	"fmt"

	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
	"github.com/clusterreach/clusterreach/proxy"
)

func ExampleNetwork() {
	api := probetest.NewTLS(nil, "api.test")
	defer api.Close()
	network := probetest.Network{"api.test:6443": api}
	p := probe.Prober{TLS: api.TLS, Dial: network.Dial, Resolver: network, ProxyEnv: new(proxy.Env)}
	for _, url := range []string{"api.test:6443", "api.test:443", "10.0.2.15", "other.test"} {
		_, err := p.Check(context.Background(), url)
		fmt.Printf("%s %q\n", url, probe.CauseOf(err))
	}
	// Output:
	// api.test:6443 ""
	// api.test:443 "refused"
	// 10.0.2.15 "no-route"
	// other.test "name-not-found"
}
