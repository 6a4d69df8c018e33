package probe_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/clusterreach/clusterreach/internal/expect"
	"github.com/clusterreach/clusterreach/probe"
	"github.com/clusterreach/clusterreach/probe/probetest"
)

func TestIdentify(t *testing.T) {
	for address, want := range map[string]string{
		started(t, probetest.NewPlain(answering(200, `{"gitVersion": "v1.34.3"}`))).URL: "http: a Kubernetes API without TLS, such as kubectl proxy",
		started(t, probetest.NewPlain(answering(404, "", "Server", "nginx"))).URL:       "http: an HTTP server (nginx)",
		started(t, probetest.NewTLS(nil, "kubernetes.default.svc")).Addr.String():       "tls: a Kubernetes API server",
		started(t, probetest.NewTLS(nil, "a.test")).Addr.String():                       "tls: a TLS server for a.test",
		raw(t, says("SSH-2.0-x\r\n")):                                                   `other: a server of another protocol: it sent "SSH-2.0-x"`,
	} {
		id, err := probe.Prober{}.Identify(t.Context(), address)
		expect.Equal(t, address, want+" <nil>", fmt.Sprint(id.Speaks, ": ", id.Description, " ", err))
	}
	_, err := probe.Prober{}.Identify(t.Context(), closedPort())
	wantFault(t, err, "refused (connect)")
	_, err = probe.Prober{}.Identify(t.Context(), "127.0.0.1")
	wantFault(t, err, "bad-url (url)", "no port")
}

func TestCheckPort(t *testing.T) {
	s := started(t, probetest.NewPlain(nil))
	for _, address := range []string{s.Addr.String(), fmt.Sprint(":", s.Addr.Port()), fmt.Sprint("localhost:", s.Addr.Port())} {
		port, err := probe.Prober{Resolver: hosts{"localhost": "::1 127.0.0.1"}}.CheckPort(t.Context(), address)
		if err != nil || port.Free || port.Speaks != probe.SpeaksHTTP {
			t.Errorf("%s: got %+v, %v", address, port, err)
		}
		if runtime.GOOS == "linux" && (port.Holder.PID != os.Getpid() || port.Holder.Addr != s.Addr || !strings.Contains(port.Message, "probe.test")) {
			t.Errorf("%s: got %+v, want this process as the holder", address, port)
		}
	}
	free := closedPort()
	port, err := probe.Prober{}.CheckPort(t.Context(), free)
	expect.Equal(t, "a free port", "true "+free+" is free <nil>", fmt.Sprint(port.Free, " ", port.Message, " ", err))

	_, err = probe.Prober{Dial: probetest.Network{}.Dial}.CheckPort(t.Context(), "203.0.113.7:80")
	wantFault(t, err, "no-route (connect)")
}

func TestFreePorts(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	ports, err := probe.FreePorts(t.Context(), 20, probe.PortOptions{Host: loopback})
	if slices.Sort(ports); err != nil || len(slices.Compact(ports)) != 20 {
		t.Fatalf("got %v, %v", ports, err)
	}

	// Below the range from which the system hands ports out, nobody takes one meanwhile.
	o := probe.PortOptions{Host: loopback, First: 32766, Last: 32000}
	first, err := probe.FreePorts(t.Context(), 3, o)
	if err != nil || first[0] <= first[1] {
		t.Fatalf("got %v, %v", first, err)
	}
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", netip.AddrPortFrom(loopback, first[0]).String())
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	o.Exclude = first[1:2]
	next, _ := probe.FreePorts(t.Context(), 1, o)
	expect.Equal(t, "past a held and an excluded port", first[2:], next)

	o.First, o.Last = first[1], first[0]
	_, err = probe.FreePorts(t.Context(), 1, o)
	expect.Equal(t, "too few", "only 0 of the 1 ports wanted are free", fmt.Sprint(err))
}
