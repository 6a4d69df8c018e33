package proxy

import (
	"slices"
	"strings"
)

type variable struct{ name, value string }

// variables keeps the order of the environment, which decides for Python.
type variables []variable

func isProxyVariable(name string) bool {
	switch strings.ToLower(name) {
	case httpProxy, httpsProxy, allProxy, noProxy:
		return true
	}
	return name == cgiMarker || isJavaVariable(name)
}

func (vs variables) with(name, value string) variables {
	for i := range vs {
		if vs[i].name == name {
			vs[i].value = value
			return vs
		}
	}
	return append(vs, variable{name, value})
}

// firstSet returns the first of the named variables that exists, even empty.
func (vs variables) firstSet(names ...string) variable {
	for _, name := range names {
		for _, v := range vs {
			if v.name == name {
				return v
			}
		}
	}
	return variable{}
}

// first returns the first of the named variables that is not empty.
func (vs variables) first(names ...string) variable {
	for _, name := range names {
		if v := vs.firstSet(name); v.value != "" {
			return v
		}
	}
	return variable{}
}

func (vs variables) has(name string) bool { return vs.firstSet(name).name != "" }

// spellings returns the variables that spell lower in any case and hold more
// than blanks and quotes: upper case, lower case, then the mixed ones, which
// Windows allows.
func (vs variables) spellings(lower string) variables {
	upper := strings.ToUpper(lower)
	var mixed []string
	for _, v := range vs {
		if v.name != upper && v.name != lower && strings.EqualFold(v.name, lower) {
			mixed = append(mixed, v.name)
		}
	}
	slices.Sort(mixed)
	var found variables
	for _, name := range append([]string{upper, lower}, mixed...) {
		if v := vs.firstSet(name); unwrap(v.value) != "" {
			found = append(found, v)
		}
	}
	return found
}

// winner returns the spelling of a proxy variable whose value is handed on.
func (vs variables) winner(lower string) variable {
	for _, v := range vs.spellings(lower) {
		// Under CGI a stranger's request set this one: do not spread it.
		if v.name != "HTTP_PROXY" || vs.first(cgiMarker).value == "" {
			return v
		}
	}
	return variable{}
}
