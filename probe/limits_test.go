package probe_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
)

// repeats sends a start, and then one piece until the client leaves or 64 MiB have gone.
func repeats(start, piece string, pause time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		_, err := io.WriteString(conn, start)
		for sent := 0; err == nil && sent < 64<<20; sent += len(piece) {
			time.Sleep(pause)
			_, err = io.WriteString(conn, piece)
		}
	}
}

func TestBadPeersCostLittle(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	check := func(timeout time.Duration, serve func(net.Conn)) (probe.Result, error) {
		return probe.Prober{Timeout: timeout}.Check(t.Context(), "http://"+raw(t, serve))
	}
	r, err := check(0, repeats(ok+"\r\n", strings.Repeat("x", 4096), 0))
	expect.Equal(t, "an endless body is cut", true, err == nil && len(r.Body) == 1<<20 && r.Findings[0].Code == "body-cut")
	for _, piece := range []string{"A: b\r\n", "aaaa"} {
		_, err = check(0, repeats(ok+"X: ", strings.Repeat(piece, 1000), 0))
		wantFault(t, err, "unknown (http)", "256 KiB")
	}
	_, err = check(0, repeats("", strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 100), 0))
	wantFault(t, err, "unknown (http)", "256 KiB")
	_, err = check(200*time.Millisecond, repeats(ok+"X: ", "a", time.Millisecond))
	wantFault(t, err, "timeout (http)")
	_, err = check(time.Second, repeats(ok+"\r\n", "a", time.Millisecond))
	wantFault(t, err, "timeout (http)", "not the whole body")

	s := started(t, probetest.NewTLS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/headers" {
			w.Header().Set("X", strings.Repeat("a", 1<<20))
		}
		_, _ = w.Write(make([]byte, 8<<20))
	})))
	r, err = probe.Prober{TLS: s.TLS}.Check(t.Context(), s.URL)
	expect.Equal(t, "a long body in HTTP/2 is cut", true, err == nil && len(r.Body) == 1<<20)
	_, err = probe.Prober{TLS: s.TLS}.Check(t.Context(), s.URL+"/headers")
	expect.Equal(t, "long headers in HTTP/2 fail", true, err != nil)
}

type stalledResolver func()

func (reached stalledResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	reached()
	<-ctx.Done()
	return nil, ctx.Err()
}

// Each peer cancels the check that reaches it, and then never answers. The
// timeout is longer than a test may run.
func TestCancelEndsEveryStage(t *testing.T) {
	for _, stage := range []string{"dns", "connect", "proxy", "socks", "tls", "http", "h2"} {
		ctx, cancel := context.WithCancel(t.Context())
		address := raw(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			cancel()
			stalls(conn)
		})
		p, url := direct(), "https://api.test"
		switch stage {
		case "dns":
			p.Resolver = stalledResolver(cancel)
		case "connect":
			p.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
				_, err := stalledResolver(cancel).LookupNetIP(ctx, "", "")
				return nil, err
			}
		case "proxy":
			p = through("squid:3128", address, nil)
		case "socks":
			p, stage = through("socks5://squid:3128", address, nil), "proxy"
		case "tls":
			url = address
		case "http":
			url = "http://" + address
		case "h2":
			s := started(t, probetest.NewTLS(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				cancel()
				<-r.Context().Done()
			})))
			p.TLS, url, stage = s.TLS, s.URL, "http"
		}
		p.Timeout = 24 * time.Hour
		_, err := p.Check(ctx, url)
		wantFault(t, err, "canceled ("+stage+")")
		cancel()
	}
}

func TestNothingOutlives10000Checks(t *testing.T) {
	secure, plain := started(t, probetest.NewTLS(nil)), started(t, probetest.NewPlain(nil))
	denying := started(t, probetest.NewDenyingProxy()).Addr.String()
	hasty := direct()
	hasty.Timeout = time.Millisecond
	checks := []struct {
		p   probe.Prober
		url string
	}{
		{probe.Prober{TLS: secure.TLS}, secure.URL}, {direct(), plain.URL}, {direct(), "tcp://" + plain.Addr.String()}, {direct(), plain.Addr.String()},
		{direct(), "http://" + secure.Addr.String()}, {direct(), closedPort()}, {direct(), "http://" + raw(t, func(net.Conn) {})},
		{through("squid:3128", denying, nil), "api.test"}, {hasty, "http://" + raw(t, stalls)}, {direct(), "a b"},
	}
	count := func() [2]int {
		descriptors, _ := os.ReadDir("/proc/self/fd") // none outside Linux
		return [2]int{runtime.NumGoroutine(), len(descriptors)}
	}
	// The collector closes a lost connection too, so they are counted as well.
	var open atomic.Int64
	for i := range checks {
		dial := checks[i].p.Dial
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		checks[i].p.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			open.Add(1)
			return countedConn{conn, sync.OnceFunc(func() { open.Add(-1) })}, nil
		}
	}
	before := count()
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			for i := range 1000 {
				c := checks[i%len(checks)]
				_, _ = c.p.Check(t.Context(), c.url)
			}
		})
	}
	wg.Wait()
	expect.Equal(t, "open connections", 0, open.Load())
	// The servers' sides take a moment to notice.
	left := func(now [2]int) bool { return now[0] > before[0] || now[1] > before[1] }
	for i := 0; i < 500 && left(count()); i++ {
		time.Sleep(10 * time.Millisecond)
	}
	if after := count(); left(after) {
		t.Errorf("goroutines and descriptors: %v before, %v after", before, after)
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
