package proxy

import "strings"

// cSpace is what C's isspace and Ruby's \s match.
const cSpace = " \t\n\v\f\r"

func readWget(vars variables) *view {
	rule := urlRule{schemes: " - http https ", badPassword: "@/?#"}
	list := vars.first(noProxy)
	v := &view{
		http:         rule.route(vars.first(httpProxy)),
		https:        rule.route(vars.first(httpsProxy)),
		listVariable: list.name,
		find:         func(list *index, t target) string { return list.findName(t.name()) },
	}
	for i, e := range strings.Split(list.value, ",") {
		if i > 0 {
			e = strings.TrimLeft(e, cSpace)
		}
		if e != "" {
			v.list.addName(lowerASCII(e), e)
		} else if list.value != "" {
			v.list.addTail(".", ",") // an empty entry matches every name that ends in a dot
		}
	}
	return v
}

// readBusyBox reads http_proxy for both schemes, and no list.
func readBusyBox(vars variables) *view {
	rule := urlRule{schemes: " - http https ", bareUserinfo: true, lowerScheme: true, badPassword: "/?#"}
	r := rule.route(vars.first(httpProxy))
	if r.Via != "" {
		r.note = "http_proxy is set, and it reads no list of exceptions"
	}
	return &view{http: r, https: r, find: func(*index, target) string { return "" }}
}
