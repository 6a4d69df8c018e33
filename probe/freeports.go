package probe

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"syscall"
)

// PortOptions say which ports may be picked.
type PortOptions struct {
	// Host is the address on which they must be free. The default is every one.
	Host netip.Addr
	// First and Last are the ends of the range, which is searched from First,
	// upwards or downwards. Without them the system chooses.
	First, Last uint16
	Exclude     []uint16
}

// FreePorts returns n different TCP ports that are free now. Nothing reserves
// them: another process can take one before the caller binds it.
func FreePorts(ctx context.Context, n int, o PortOptions) ([]uint16, error) {
	if n < 0 || (o.First == 0) != (o.Last == 0) {
		return nil, fmt.Errorf("cannot pick %d ports from %d to %d", n, o.First, o.Last)
	}
	tries, step := 100+4*min(n, 1<<16), 0
	if o.First != 0 {
		step = cmp.Compare(o.Last, o.First)
		tries = (int(o.Last)-int(o.First))*step + 1
	}
	skip := make(map[uint16]bool)
	for _, port := range o.Exclude {
		skip[port] = true
	}
	host := cmp.Or(o.Host, netip.IPv4Unspecified())
	var ports []uint16
	for i := 0; i < tries && len(ports) < n; i++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		want := netip.AddrPortFrom(host, uint16(int(o.First)+i*step)) //nolint:gosec // within the range
		if o.First != 0 && skip[want.Port()] {
			continue
		}
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", want.String())
		if isErrno(err, syscall.EADDRINUSE, wsaAddrInUse, syscall.EACCES, wsaAccess) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("picking a port: %w", err)
		}
		got, _ := netip.ParseAddrPort(l.Addr().String())
		_ = l.Close()
		// Outside Linux a bind can succeed beside another listener.
		if !skip[got.Port()] && (runtime.GOOS == "linux" || (Prober{}).answersAt(ctx, netip.AddrPortFrom(host, got.Port())) != nil) {
			skip[got.Port()], ports = true, append(ports, got.Port())
		}
	}
	if len(ports) < n {
		return nil, fmt.Errorf("only %d of the %d ports wanted are free", len(ports), n)
	}
	return ports, nil
}
