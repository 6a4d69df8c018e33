package probe

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/clusterreach/clusterreach/proxy"
)

const lookTimeout = 2 * time.Second

// lookBehind sharpens a fault that the failed attempt alone cannot explain.
func (a *attempt) lookBehind(ctx context.Context, fault *Error) {
	if ctx.Err() != nil || a.socket != "" || len(a.result.Steps) == 0 || fault.Stage == StageProxy && a.proxy == nil {
		return
	}
	if mute := fault.Cause == Closed || fault.Cause == Timeout; mute {
		if sharper := a.lookInOtherScheme(ctx, fault); sharper != nil {
			sharper.URL, sharper.Err = fault.URL, fault.Err
			*fault = *sharper
		}
	}
	if a.proxy == nil {
		return
	}
	switch fault.Cause {
	case Timeout, Closed, TLSFailed, CertUnknownAuthority, ProxyUnreachable, ProxyScheme, ProxyAuth, ProxyDenied, ProxyUpstream:
		a.lookWithoutProxy(ctx, fault)
	default:
	}
}

// look makes one short, anonymous attempt. Behind a fault it asks for the root,
// since the caller's path may hold a secret.
func look(ctx context.Context, p Prober, u url.URL) (Result, *Error) {
	p = p.Anonymous()
	p.Timeout = min(cmp.Or(p.Timeout, lookTimeout), lookTimeout)
	a := newAttempt(p, &u)
	fault := a.run(ctx)
	return a.result, fault
}

func (p Prober) direct() Prober {
	p.Proxy, p.ProxyEnv = nil, new(proxy.Env)
	return p
}

// lookInOtherScheme is for the servers that meet the wrong protocol by hanging
// up, as etcd does, or by waiting for more, as tinyproxy does.
func (a *attempt) lookInOtherScheme(ctx context.Context, fault *Error) *Error {
	same := a.Prober
	same.Proxy = http.ProxyURL(a.proxy)
	toProxy := a.direct()
	toProxy.Allow = nil // it vets servers, and the proxy is the caller's choice
	switch {
	case fault.Stage == StageProxy && a.proxy.Scheme == "http":
		if fault.Cause == Closed && speaksTLS(look(ctx, toProxy, url.URL{Scheme: "tls", Host: hostPort(a.proxy)})) {
			return a.proxyFailure(ProxyScheme, "speaks TLS, as an anonymous handshake showed", nil)
		}
	case fault.Stage == StageProxy:
		if r, _ := look(ctx, toProxy, url.URL{Scheme: "http", Host: hostPort(a.proxy)}); speaksPlainHTTP(r) {
			return a.proxyFailure(ProxyScheme, "speaks plain HTTP, as an anonymous request showed", nil)
		}
	case fault.Stage == StageTLS && a.result.Certificates == nil:
		if r, other := look(ctx, same, url.URL{Scheme: "http", Host: a.peer()}); speaksPlainHTTP(r) && (other == nil || other.Stage != StageProxy) {
			return a.plaintextServer(", as an anonymous request showed")
		}
	case fault.Stage == StageHTTP && a.url.Scheme == "http" && a.result.StatusCode == 0:
		if r, other := look(ctx, same, url.URL{Scheme: "tls", Host: a.peer()}); speaksTLS(r, other) {
			return a.tlsServer(", as an anonymous handshake showed")
		}
	}
	return nil
}

func speaksPlainHTTP(r Result) bool {
	return r.StatusCode != 0 && !complainsOfPlainHTTP(r.StatusCode, r.Body)
}

func speaksTLS(r Result, fault *Error) bool {
	return r.Certificates != nil || fault != nil && fault.Stage == StageTLS && alertOf(fault.Err) != ""
}

// lookWithoutProxy finds out whether the proxy is all that is in the way.
func (a *attempt) lookWithoutProxy(ctx context.Context, fault *Error) {
	r, other := look(ctx, a.direct(), url.URL{Scheme: strings.Replace(a.url.Scheme, "https", "tls", 1), Host: a.peer()})
	answers := other == nil || r.Verified || r.StatusCode != 0
	if !answers && fault.Stage == StageProxy {
		// Without a CA of the caller's, any certificate is as good a sign as there is.
		stranger := other.Cause == CertUnknownAuthority && a.TLS != nil && a.TLS.RootCAs != nil
		answers = r.Certificates != nil && !stranger || other.Cause == PlaintextServer
	}
	host := a.url.Hostname()
	if fault.Stage != StageProxy {
		fault.Message += ", through the proxy " + a.result.Via
	}
	switch {
	case answers && a.proxyVariable == "":
		fault.Hint = "the server answers without the proxy: remove the configured proxy (proxy-url), which ignores NO_PROXY"
	case answers:
		fault.AddNoProxy = proxy.List{host}
		fault.Hint = "the server answers without the proxy: add " + host + " to NO_PROXY"
	case other.Cause == Canceled || other.Cause == BadURL:
	case a.proxyVariable != "" && (fault.Cause == ProxyDenied || fault.Cause == ProxyUpstream):
		fault.Hint += "; or add " + host + " to NO_PROXY, though without the proxy it now fails too (" + string(other.Cause) + ")"
	default:
		fault.Hint += "; without the proxy it fails too (" + string(other.Cause) + ")"
	}
}
