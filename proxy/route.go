package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
)

// A Route is where a client sends a request, and what made it do so.
type Route struct {
	// Via is the proxy's host:port. It is empty if the request goes direct, or
	// if Err is set.
	Via string
	// Variable is the variable that decided: the one that names the proxy, or
	// the list that holds Entry. It is empty if none did.
	Variable string
	// Entry is the list entry that sent the request direct, if one did.
	Entry string
	// Err is set if the client would refuse these settings or this URL.
	Err error

	note string // the reason, where the fields above do not give it
	url  *url.URL
}

// Reason says in words why the request takes this route.
func (r Route) Reason() string {
	switch {
	case r.Err != nil:
		return r.Err.Error()
	case r.note != "":
		return r.note
	case r.Entry != "":
		return r.Variable + " has " + quote(r.Entry)
	case r.Via != "":
		return r.Variable + " is set, and no exception matches"
	}
	return "no proxy is set for this scheme in a variable that it reads"
}

// String returns the route and its reason.
func (r Route) String() string {
	switch {
	case r.Err != nil:
		return "refused: " + r.Reason()
	case r.Via != "":
		return "via " + r.Via + ": " + r.Reason()
	}
	return "direct: " + r.Reason()
}

// Route returns where client c sends a request for u, an http or https URL.
func (e Env) Route(c Client, u *url.URL) Route { return e.RouteResolved(c, u, netip.Addr{}) }

// RouteResolved is [Env.Route] for a URL whose host is known to resolve to addr.
// That matters only to Ruby, which holds the address against the list too.
func (e Env) RouteResolved(c Client, u *url.URL, addr netip.Addr) Route {
	v, err := e.view(c)
	if err != nil {
		return Route{Err: err}
	}
	if u == nil || u.Host == "" {
		return Route{Err: errNoHost}
	}
	t := targetOf(u)
	if t.resolved = t.addr; !t.addr.IsValid() {
		t.resolved = addr
	}
	return v.route(t)
}

var errNoHost = errors.New("the URL has no host")

// ProxyFunc returns a function for http.Transport.Proxy or rest.Config.Proxy
// that routes as client-go would with e as its environment. Unlike
// http.ProxyFromEnvironment it does not depend on what the process's
// environment held at first use. Callers must not modify the URLs it returns.
func (e Env) ProxyFunc() func(*http.Request) (*url.URL, error) {
	v, err := e.view(ClientGo)
	return func(req *http.Request) (*url.URL, error) {
		if err != nil {
			return nil, err
		}
		t := targetOf(req.URL)
		if v.underCGI || t.looksNumeric() {
			r := v.route(t)
			return r.url, r.Err
		}
		// The same answer without the copying that route's indirect calls take.
		r := v.forScheme(t.scheme)
		if r == nil || goExempts(&t) || findGo(&v.list, &t) != "" {
			return nil, nil
		}
		return r.url, r.Err
	}
}

// view returns e as c reads it, which is worked out once.
func (e Env) view(c Client) (*view, error) {
	i := c.position()
	if i < 0 {
		_, err := ParseClient(string(c))
		if err == nil {
			err = fmt.Errorf("unknown client %s: ParseClient gives its exact name", quote(string(c)))
		}
		return nil, err
	}
	if e.s == nil {
		return dialects[i].read(nil), nil
	}
	if e.s.err != nil {
		return nil, e.s.err
	}
	slot := &e.s.views[i]
	slot.once.Do(func() {
		slot.view = dialects[i].read(e.vars())
		slot.view.list.seal()
	})
	return slot.view, nil
}
