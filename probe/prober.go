package probe

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/clusterreach/clusterreach/proxy"
)

const defaultTimeout = 10 * time.Second

// A Resolver looks up host names. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Prober checks URLs. The zero Prober trusts the system's CAs and follows the
// proxy in the process's environment, as client-go does. A Prober keeps no
// state, and is safe to copy and to share.
type Prober struct {
	// TLS holds the trusted CAs, a client certificate and a server name to
	// expect in place of the URL's. HTTP/2 is offered unless NextProtos is set.
	TLS *tls.Config

	// Token is sent as a bearer token. Like any Authorization header, it is
	// withheld from an http URL, and the result says so.
	Token string

	// Wrap, if set, is put around the transport, as rest.Config.WrapTransport
	// is. It is taken to add credentials.
	Wrap func(http.RoundTripper) http.RoundTripper

	// ProxyEnv decides which URLs go through which proxy, as in
	// new(proxy.FromEnviron(environ)). Nil means the process's environment, and
	// new(proxy.Env) means no proxy.
	ProxyEnv *proxy.Env

	// Proxy, if set, decides in its place, as a kubeconfig's proxy-url does. A
	// hint then names no NO_PROXY entry, since none would help.
	Proxy func(*http.Request) (*url.URL, error)

	// Dial makes connections in place of a net.Dialer. The network is "tcp", or
	// "unix" for a socket. It is given host names as they are, unless Resolver is
	// set too.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Resolver looks up names in place of the system's resolver.
	Resolver Resolver

	// Allow, if set, vets a server's address, or each one that its name resolves
	// to here, before anything is dialled. An error fails the check with the
	// cause [BadURL], and is wrapped. It sees nothing of a name that goes to Dial
	// as it is.
	Allow func(netip.Addr) error

	// Timeout bounds one check. Zero means 10 seconds: an API server that has
	// lost etcd takes 4 to say so.
	Timeout time.Duration

	// DialTimeout, if set, bounds the connect stage more tightly.
	DialTimeout time.Duration

	// Waiting tunes Wait and WaitAll.
	Waiting WaitOptions
}

// Anonymous returns p without its token, client certificate and Wrap, for a
// server that has not proved its identity yet. A proxy still gets its login.
func (p Prober) Anonymous() Prober {
	p.Token, p.Wrap = "", nil
	if p.TLS != nil {
		p.TLS = p.TLS.Clone()
		p.TLS.Certificates, p.TLS.GetClientCertificate = nil, nil
	}
	return p
}

// Check asks once for a URL in a form that [ParseURL] takes. It succeeds on a
// 2xx status, and does not follow redirects. An error is an [*Error]; the
// Result then holds what was seen before it.
func (p Prober) Check(ctx context.Context, rawURL string) (Result, error) {
	result, fault := p.check(ctx, rawURL)
	if fault != nil {
		return result, fault
	}
	return result, nil
}

func (p Prober) check(ctx context.Context, rawURL string) (Result, *Error) {
	u, err := ParseURL(rawURL)
	if err != nil {
		fault := Explain(err)
		return Result{URL: fault.URL, Steps: []Step{{Stage: StageURL, Detail: fault.Message, Failed: true}}}, fault
	}
	a := newAttempt(p, u)
	fault := a.run(ctx)
	if fault != nil {
		a.lookBehind(ctx, fault)
	}
	return a.result, fault
}
