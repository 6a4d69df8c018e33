package cli_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/clusterreach/clusterreach/internal/expect"
)

// fields returns the path and JSON type of every value, as in "stages[].stage:string".
func fields(path string, value json.RawMessage) []string {
	var object map[string]json.RawMessage
	var array []json.RawMessage
	kind := map[byte]string{'{': "object", '[': "array", '"': "string", 't': "bool", 'f': "bool", 'n': "null"}[value[0]]
	if kind == "" {
		kind = "number"
	}
	all := []string{strings.TrimPrefix(path, ".") + ":" + kind}
	_, _ = json.Unmarshal(value, &object), json.Unmarshal(value, &array)
	for name, v := range object {
		all = append(all, fields(path+"."+name, v)...)
	}
	for _, v := range array {
		all = append(all, fields(path+"[]", v)...)
	}
	return all
}

// TestContract holds what scripts depend on. A line here may be added, but
// never changed or removed.
func TestContract(t *testing.T) {
	const (
		finding  = " findings[].severity findings[].code findings[].message findings[].fix"
		probe    = "ok:bool url cause stage status:number via message hint stages[].stage stages[].durationMs:number findings:array"
		endpoint = "url source verified:bool serverName sans:array noProxy:array candidates:array findings:array"
		health   = "components[].component components[].instance components[].status components[].evidence components[].url components[].message findings:array"
	)
	direct := newWorld(t)
	behind := direct.with("HTTPS_PROXY=http://me:" + secret + "@squid:3128")
	direct.file("nodes", "kind: List\nitems: []")
	for _, tt := range []struct {
		w      *world
		line   string
		code   int
		fields string
	}{
		{direct, "probe dev-control-plane:6443/readyz --ca DIR/ca.crt --timeout 5 --wait 5s --server-name kubernetes", 0, probe},
		{behind, "probe dev-control-plane:6443", 1, probe},
		{direct, "probe http://a:b", 2, probe},
		{direct, "port 203.0.113.7:1", 1, "free:bool speaks message"},
		{behind, "route https://a 10.0.0.1 --client go --client ruby --resolves-to 10.0.0.1", 0, "routes[].url routes[].client routes[].via routes[].error routes[].reason"},
		{direct, "noproxy", 0, "noProxy[] env:object findings:array"},
		{
			behind, "noproxy --preset kind --name dev --control-planes 2 --workers 1 --subnet 10.0.0.0/8 --domain a.test --add b --for-container gw --format sh", 0,
			"noProxy[] env.HTTPS_PROXY env.no_proxy" + finding,
		},
		{direct, "audit", 0, "findings:array"},
		{behind, "audit --preset kind", 1, finding},
		{direct, "endpoint --ca DIR/ca.crt --wait 5s", 0, endpoint + " sans[] candidates[].url candidates[].source candidates[].result candidates[].cause candidates[].reason"},
		{behind, "endpoint", 1, endpoint + " noProxy[]" + finding},
		{direct, "endpoint --service a/b:1 --from pod --publish 127.0.0.1:1:2 --plan", 0, endpoint},
		{direct, "endpoint --address 10.9.9.9", 1, endpoint},
		{direct, "endpoint --service a/b --tunnel", 1, endpoint},
		{direct, "host-address --toward 127.0.0.1 --family 4", 0, "address interface reason candidates[].address findings:array"},
		{direct, "node-addresses", 0, "nodes[].name nodes[].picks[].consumer nodes[].picks[].type nodes[].picks[].address findings:array"},
		{direct, "node-addresses -f DIR/nodes", 0, "nodes:array findings:array"},
		{behind, "node-addresses", 1, "nodes:array" + finding},
		{direct, "health --strict --wait 5s", 0, health},
		{direct, "health --expect mine", 0, health},
		{direct, "health --expect mine --wait 0.3", 0, health},
		{direct, "health --expect mine --strict", 1, health},
		{direct.with("KUBECONFIG="), "health --target mine=10.9.9.9 --manifests ../../kube/testdata/manifests-1.18", 1, health + finding},
		{behind, "health", 1, health + finding},
		{direct, "doctor", 0, "ok:bool endpoint.url noproxy.noProxy[] noproxy.env:object health.components[].status findings:array"},
		{behind, "doctor", 1, "ok:bool endpoint.noProxy[] noproxy.env.HTTPS_PROXY health.findings[].code" + finding},
		{direct, "version", 0, "version"},
	} {
		got := fields("", decode[json.RawMessage](t, tt.w.run(tt.line+" -o json"), tt.code))
		for want := range strings.FieldsSeq(tt.fields) {
			if !strings.Contains(want, ":") {
				want += ":string"
			}
			if !slices.Contains(got, want) {
				t.Errorf("%s lacks %s", tt.line, want)
			}
		}
		if i := slices.IndexFunc(got, func(f string) bool { return strings.HasSuffix(f, ":null") }); i >= 0 {
			t.Errorf("%s has %s", tt.line, got[i])
		}
		// In text the exit code is the same. Only the formats for programs carry the password.
		expect.Equal(t, tt.line+": exit code in text", tt.code, tt.w.run(strings.TrimSuffix(tt.line, " --format sh")).Code)
	}
}
