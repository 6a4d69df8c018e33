package proxy

import (
	"cmp"
	"net"
	"slices"
	"strings"
)

// javaVariables hold options for every JVM. A later one overrides an earlier.
var javaVariables = [...]string{"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"}

func isJavaVariable(name string) bool { return slices.Contains(javaVariables[:], name) }

// javaProperties returns the -D options by property name, each with the
// variable that held it.
func javaProperties(vars variables) map[string]variable {
	properties := make(map[string]variable)
	for _, name := range javaVariables {
		for _, option := range splitJavaOptions(vars.first(name).value) {
			if definition, ok := strings.CutPrefix(option, "-D"); ok {
				key, value, _ := strings.Cut(definition, "=")
				properties[key] = variable{name, value}
			}
		}
	}
	return properties
}

// splitJavaOptions splits at blanks outside quotes. The JVM knows no escapes.
func splitJavaOptions(s string) []string {
	var options []string
	var option []byte
	var open byte
	for _, c := range []byte(s + " ") {
		switch {
		case open != 0 && c == open:
			open = 0
		case open == 0 && (c == '"' || c == '\''):
			open = c
		case open == 0 && strings.IndexByte(cSpace, c) >= 0:
			if len(option) > 0 {
				options, option = append(options, string(option)), option[:0]
			}
		default:
			option = append(option, c)
		}
	}
	return options
}

func readJava(vars variables) *view {
	properties := javaProperties(vars)
	proxyFor := func(scheme string) Route {
		for _, prefix := range []string{scheme + ".proxy", "proxy", "socksProxy"} {
			if host := properties[prefix+"Host"]; host.value != "" {
				fallback := defaultPort(scheme)
				if prefix == "socksProxy" {
					fallback = "1080"
				}
				via := net.JoinHostPort(strings.Trim(host.value, "[]"), cmp.Or(properties[prefix+"Port"].value, fallback))
				if !(proxyURL{host: via}).valid() {
					return refuse(host, "has a "+prefix+"Host or port that is not valid")
				}
				return Route{Via: via, Variable: host.name}
			}
		}
		return Route{note: "it ignores the proxy variables, and JAVA_TOOL_OPTIONS sets no " + scheme + ".proxyHost"}
	}
	list, listed := properties["http.nonProxyHosts"]
	v := &view{http: proxyFor("http"), https: proxyFor("https"), listVariable: list.name}
	if !listed || list.value != "" {
		v.override = func(t target) (Route, bool) {
			host := strings.ToLower(t.bracketed())
			local := host == "localhost" || strings.HasPrefix(host, "127.") || host == "[::1]" || host == "0.0.0.0" || host == "[::0]"
			return Route{note: loopbackNote}, local
		}
	}

	var heads index
	var middles []string
	for _, e := range fieldsBy(list.value, "|") {
		pattern := strings.ToLower(e)
		text, starFirst := strings.CutPrefix(pattern, "*")
		text, starLast := strings.CutSuffix(text, "*")
		switch {
		case text == "":
			v.list.all = e
		case starFirst && starLast:
			middles = append(middles, pattern)
		case starFirst:
			v.list.addTail(text, e)
		case starLast:
			heads.addWhole(text, e)
		default:
			v.list.addWhole(text, e)
		}
	}
	v.find = func(list *index, t target) string {
		host := strings.ToLower(t.bracketed())
		e := list.findName(host)
		for n := 1; e == "" && n <= len(host); n++ {
			e = heads.findName(host[:n])
		}
		for i := 0; e == "" && i < len(middles); i++ {
			if m := middles[i]; strings.Contains(host, m[1:len(m)-1]) {
				e = m
			}
		}
		return e
	}
	return v
}
