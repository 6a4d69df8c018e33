package proxy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterreach/clusterreach"
)

// auditVariables reports faults in the proxies' URLs, and variables whose
// spellings disagree.
func (e Env) auditVariables(readers []Client) clusterreach.Findings {
	var findings clusterreach.Findings
	vars := e.vars()
	for _, lower := range []string{httpsProxy, httpProxy, allProxy} {
		spellings := vars.spellings(lower)
		for i, v := range spellings {
			if i == 0 || v.value != spellings[0].value {
				findings = append(findings, auditURL(v)...)
			}
			if winner := spellings[0]; cleanURL(v.value) != cleanURL(winner.value) {
				findings = append(findings, clusterreach.Finding{
					Severity: clusterreach.Warning,
					Code:     "proxy-conflict",
					Message: fmt.Sprintf("%s is %s but %s is %s: Go takes the upper-case one, and the other clients the lower-case one",
						winner.name, quote(winner.value), v.name, quote(v.value)),
					Fix: "set both to one value; " + winner.name + "'s is the one that is handed on",
				})
			}
		}
	}
	if upper, lower := vars.first("NO_PROXY"), vars.first(noProxy); upper.value != "" && lower.value != "" && !sameEntries(upper.value, lower.value) {
		findings = append(findings, clusterreach.Finding{
			Severity: clusterreach.Warning,
			Code:     "no-proxy-conflict",
			Message:  "NO_PROXY and no_proxy differ: Go reads only the upper-case one, and the other clients only the lower-case one",
			Fix:      "set both to one list that has the entries of both",
		})
	}
	if vars.first(cgiMarker).value != "" && vars.first("HTTP_PROXY", httpProxy).value != "" {
		findings = append(findings, clusterreach.Finding{
			Severity: clusterreach.Warning,
			Code:     "proxy-cgi",
			Message:  "REQUEST_METHOD is set, so Go fails every http URL, and Python and Ruby ignore HTTP_PROXY",
			Fix:      "unset REQUEST_METHOD unless this is a CGI program",
		})
	}
	return append(findings, e.auditCase(readers)...)
}

func sameEntries(a, b string) bool {
	set := func(s string) List {
		l := splitList(strings.ToLower(s))
		slices.Sort(l)
		return slices.Compact(l)
	}
	return slices.Equal(set(a), set(b))
}

// auditCase names the clients that overlook a variable for its letter case.
func (e Env) auditCase(readers []Client) clusterreach.Findings {
	var findings clusterreach.Findings
	for _, lower := range []string{httpsProxy, httpProxy, noProxy} {
		set := e.vars().winner(lower)
		if set.value == "" {
			continue
		}
		blind := slices.DeleteFunc(slices.Clone(readers), func(client Client) bool {
			v, err := e.view(client)
			switch {
			case err != nil, client == Java, client == BusyBoxWget && lower != httpProxy:
				return true
			case lower == httpProxy:
				return v.http.Variable != ""
			case lower == httpsProxy:
				return v.https.Variable != ""
			}
			return !v.usesProxy() || e.vars().first(v.listVariable).value != ""
		})
		if len(blind) == 0 {
			continue
		}
		// Without the list, cluster traffic fails. Without the proxy, it does not.
		severity := clusterreach.Note
		if lower == noProxy {
			severity = clusterreach.Warning
		}
		findings = append(findings, clusterreach.Finding{
			Severity: severity,
			Code:     "proxy-case",
			Message:  fmt.Sprintf("%s has no effect on %s", set.name, who(blind, nil)),
			Fix:      fmt.Sprintf("set both %s and %s", strings.ToUpper(lower), lower),
		})
	}
	return findings
}

func auditURL(v variable) clusterreach.Findings {
	var findings clusterreach.Findings
	add := func(severity clusterreach.Severity, code clusterreach.Code, problem, fix string) {
		findings = append(findings, clusterreach.Finding{Severity: severity, Code: code, Message: v.name + " " + problem, Fix: fix})
	}
	p := splitURL(unwrap(v.value))
	if !p.valid() || p.scheme != "" && !slices.Contains([]string{"http", "https", "socks4", "socks4a", "socks5", "socks5h"}, p.scheme) {
		add(clusterreach.Error, "proxy-url-invalid", "is not a proxy's URL: "+quote(v.value), "write it as http://host:port")
		return findings
	}
	write := "write it as " + redact(cleanURL(v.value))
	if unwrap(v.value) != v.value {
		add(clusterreach.Error, "proxy-url-wrapped", "has blanks or quotes around it, so clients fail or silently go direct", write)
	}
	if p.scheme == "" {
		add(clusterreach.Warning, "proxy-url-scheme", "has no scheme, which ruby refuses", write)
	}
	if escapeUserinfo(p.userinfo) != p.userinfo {
		add(clusterreach.Error, "proxy-url-password", "has a character in its user name or password that clients misread",
			"percent-encode it: @ is %40, / is %2F, # is %23, ? is %3F and % is %25")
	}
	host, port := p.hostPort()
	if p.scheme == "https" && port != "" && !strings.HasSuffix(port, "443") {
		p.scheme = "http"
		add(clusterreach.Warning, "proxy-url-https", "starts with https://, so clients speak TLS to the proxy itself, which few proxies do",
			"unless this one does, write it as "+redact(cleanURL(p.String())))
	}
	if isLocal(host) {
		add(clusterreach.Warning, "proxy-loopback", "points at this machine's loopback ("+p.host+"), which a node container or VM cannot reach",
			"give those the host's address or host.docker.internal, and make the proxy listen there")
	}
	return findings
}
