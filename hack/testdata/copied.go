// A user of a copy of package proxy.
package main

import (
	"fmt"

	"example.com/like-kind/internal/clusterreach/proxy"
)

func main() {
	cluster, _ := proxy.Preset(proxy.Kind, proxy.Layout{})
	env, err := proxy.FromEnviron([]string{"HTTPS_PROXY=squid:3128"}).Bypass(cluster)
	fmt.Println(env.Environ(), env.Audit(cluster), err)
}
