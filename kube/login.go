package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/clusterreach/clusterreach/probe"
)

// loginPause keeps a failing plugin from running, and perhaps prompting, for each request.
const loginPause = 10 * time.Second

// loginState is the last login, if it failed.
type loginState struct {
	mu    sync.Mutex
	fault *probe.Error
	at    time.Time
}

// login runs an exec plugin before the clock of any request does: it may wait
// for a person.
func (c *Client) login(ctx context.Context) *probe.Error {
	// client-go skips the plugin if the config has another credential.
	if c.config == nil || c.config.ExecProvider == nil || c.prober.Wrap == nil {
		return nil
	}
	state := &c.logins
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.fault != nil && time.Since(state.at) < loginPause {
		return state.fault
	}
	errLoggedIn := errors.New("logged in")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server, nil)
	if err == nil {
		_, err = c.prober.Wrap(failing(errLoggedIn)).RoundTrip(req) //nolint:bodyclose // nothing is sent
	}
	if state.fault, state.at = nil, time.Now(); !errors.Is(err, errLoggedIn) {
		state.fault = probe.Explain(err)
	}
	return state.fault
}

// failing returns a transport that only returns err.
func failing(err error) http.RoundTripper {
	return roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, err })
}
