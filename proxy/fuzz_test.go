package proxy_test

import (
	"net/url"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/clusterreach/clusterreach/proxy"
)

// FuzzEnv puts any text through every parser. Nothing may panic, a second Bypass
// must change nothing, and no control character may come out.
func FuzzEnv(f *testing.F) {
	f.Add("http://me:p@ss@squid:3128", "a.com, .b.com:80;10.0.0.0/8 [::1]:80,*.c,10.*", "https://[fd00::1]:1", "node-1")
	f.Add(" 'socks5://[::1]'", "bücher.example,010.1.0.0/08,::ffff:1.2.3.4/100,1.2/0x8", "http://BÜCHER.example.", "https://a:1/b")
	f.Fuzz(func(t *testing.T, proxyURL, list, target, name string) {
		env := proxy.FromEnviron([]string{
			"HTTPS_PROXY=" + proxyURL, "http_proxy=" + proxyURL, "NO_PROXY=" + list, "no_proxy=" + name + "," + list,
			"JAVA_TOOL_OPTIONS=-Dhttps.proxyHost=a -Dhttp.nonProxyHosts=" + list,
		})
		c := proxy.Cluster{Names: []string{name}}
		var shown []string
		if u, err := url.Parse(target); err == nil {
			for _, client := range proxy.Clients() {
				shown = append(shown, env.Route(client, u).String())
			}
		}
		for _, finding := range env.Audit(c) {
			shown = append(shown, finding.String())
		}
		if once, err := env.Bypass(c); err == nil {
			equal(t, "a second Bypass", once.Environ(), bypass(t, once, c).Environ())
			shown = append(shown, once.Environ()...)
			java, _ := once.Render(proxy.FormatJava)
			shown = append(shown, strings.TrimSuffix(java, "\n"))
		}
		for _, s := range shown {
			if strings.ContainsFunc(s, unicode.IsControl) {
				t.Errorf("a control character in %q", s)
			}
		}
	})
}

func TestEnvIsSafeToShare(t *testing.T) {
	env, u := behind(".svc"), mustURL(t, "https://a.svc")
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			equal(t, "route", ".svc", env.Route(proxy.Curl, u).Entry)
			equal(t, "an audit's errors", true, env.Audit(proxy.Cluster{}).HasError())
		})
	}
	wg.Wait()
}
