package probe_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/internal/poll"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
)

// scripted returns a prober whose server gives, at each time since the start,
// a status or one of "refused", "silent", "slow" and "ssh". It runs on a fake clock.
func scripted(script func(host string, since time.Duration) string) probe.Prober {
	p, began := direct(), time.Now()
	p.Dial = func(ctx context.Context, _, address string) (net.Conn, error) {
		answer := script(strings.TrimSuffix(address, ":80"), time.Since(began))
		switch answer {
		case "refused":
			return nil, syscall.ECONNREFUSED
		case "silent":
			<-ctx.Done()
			return nil, ctx.Err()
		case "slow": // as an API server without etcd
			if !poll.Sleep(ctx, 4*time.Second) {
				return nil, ctx.Err()
			}
			answer = "HTTP/1.1 500 X\r\nContent-Length: 0\r\n\r\n"
		case "ssh":
		default:
			answer = "HTTP/1.1 " + answer + " X\r\nContent-Length: 0\r\n\r\n"
		}
		near, far := net.Pipe()
		go func() {
			_, _ = far.Read(make([]byte, 4096))
			_, _ = io.WriteString(far, answer)
		}()
		return near, nil
	}
	return p
}

// eachSecond gives one answer a second, and then stays with the last.
func eachSecond(answers string) probe.Prober {
	all := strings.Fields(answers)
	return scripted(func(_ string, since time.Duration) string { return all[min(int(since/time.Second), len(all)-1)] })
}

func waitFor(t *testing.T, p probe.Prober, limit time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	began := time.Now()
	_, err := p.Wait(ctx, "http://a")
	return time.Since(began).Truncate(100 * time.Millisecond), err
}

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took, err := waitFor(t, eachSecond("refused ssh 403 500 404 200"), time.Hour)
		expect.Equal(t, "through a start", "5s <nil>", fmt.Sprint(took, " ", err))

		p := eachSecond("200 500 200")
		p.Waiting = probe.WaitOptions{Interval: time.Second / 2, Successes: 3}
		took, err = waitFor(t, p, time.Hour)
		expect.Equal(t, "three in a row", "3s <nil>", fmt.Sprint(took, " ", err))

		took, err = waitFor(t, eachSecond("refused ssh"), time.Hour)
		wantFault(t, err, "not-http (http)")
		expect.Equal(t, "giving up", 3*time.Second+100*time.Millisecond, took)

		p = eachSecond("ssh ssh ssh ssh 403")
		p.Waiting = probe.WaitOptions{GiveUpOn: []probe.Cause{probe.Forbidden}, GiveUpAfter: time.Nanosecond}
		_, err = waitFor(t, p, time.Hour)
		wantFault(t, err, "forbidden (http)")

		_, err = waitFor(t, eachSecond("refused 500 500 silent"), 3500*time.Millisecond)
		wantFault(t, err, "unhealthy (http)", "http://a", "[refused x17 from 0s, unhealthy x32 from 1.1s]")
		expect.Equal(t, "it wraps the deadline", true, errors.Is(err, context.DeadlineExceeded))

		slow := scripted(func(string, time.Duration) string { return "slow" })
		_, err = waitFor(t, slow, 8*time.Second)
		wantFault(t, err, "unhealthy (http)")

		_, err = waitFor(t, eachSecond("silent"), 25*time.Second)
		wantFault(t, err, "timeout (connect)", "a:80 did not answer")

		_, err = eachSecond("200").Wait(t.Context(), "http://a b")
		wantFault(t, err, "bad-url (url)")
	})
}

func TestWaitKeepsItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]int{0: 968, 100 * time.Millisecond: 150, 5 * time.Second: 10} {
			p := scripted(func(string, time.Duration) string {
				time.Sleep(delay)
				return "500"
			})
			var attempts int
			p.Waiting.Progress = func(p probe.Progress) { attempts = p.Attempt }
			_, _ = waitFor(t, p, time.Minute-time.Millisecond)
			expect.Equal(t, fmt.Sprint("attempts a minute when each takes ", delay), want, attempts)
		}
	})
}

func TestWaitEndsWithTheCallersCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		died := errors.New("kube-apiserver exited with 1")
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(died) })
		_, err := eachSecond("refused").Wait(ctx, "http://a")
		wantFault(t, err, "canceled (connect)", "exited with 1", "nothing listens")
		expect.Equal(t, "it wraps both", true, errors.Is(err, died) && errors.Is(err, context.Canceled))
	})
}

func TestWaitAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := scripted(func(host string, since time.Duration) string {
			if host == "late" && since > time.Second {
				return "204"
			}
			return map[string]string{"up": "200", "late": "refused", "down": "refused", "sick": "500", "ssh": "ssh"}[host]
		})
		results, err := p.WaitAll(t.Context(), "http://late", "http://up")
		expect.Equal(t, "both", "204 200 <nil>", fmt.Sprint(results[0].StatusCode, results[1].StatusCode, err))

		_, err = p.WaitAll(t.Context(), "http://down", "http://ssh")
		wantFault(t, err, "not-http (http)")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = p.WaitAll(ctx, "http://down", "http://up", "http://sick")
		if s := fmt.Sprint(err); !strings.Contains(s, "down: refused") || !strings.Contains(s, "sick: unhealthy") || strings.Contains(s, "//up") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitForALateServer(t *testing.T) {
	s := started(t, probetest.NewLate(300*time.Millisecond, nil))
	p := probe.Prober{TLS: s.TLS}
	_, err := p.Check(t.Context(), s.URL)
	wantFault(t, err, "closed (tls)")
	if _, err := p.Wait(t.Context(), s.URL); err != nil {
		t.Error(err)
	}
}
