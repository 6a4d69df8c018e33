// Package guard says which discovered addresses may be dialled. Whoever can
// write a Node or a Service chooses them, and could aim them at this machine
// or at a cloud's metadata service.
package guard

import (
	"errors"
	"fmt"
	"net/netip"
)

// ErrRefused is wrapped by every error of this package.
var ErrRefused = errors.New("not dialled")

// Remote vets an address that another host claims.
func Remote(a netip.Addr) error {
	if a = a.Unmap(); a.IsLoopback() || a.IsUnspecified() {
		return fmt.Errorf("%w: %s is another host's loopback, not ours", ErrRefused, a)
	}
	return Local(a)
}

// Local vets an address that may well be this machine's.
func Local(a netip.Addr) error {
	switch a = a.Unmap(); {
	case a.IsLinkLocalUnicast():
		return fmt.Errorf("%w: %s is link-local", ErrRefused, a)
	case a.IsMulticast(), a == netip.AddrFrom4([4]byte{255, 255, 255, 255}):
		return fmt.Errorf("%w: %s is not one host's address", ErrRefused, a)
	}
	return nil
}

// Both returns a check that asks first and then second. Either may be nil.
func Both(first, second func(netip.Addr) error) func(netip.Addr) error {
	return func(a netip.Addr) error {
		for _, check := range []func(netip.Addr) error{first, second} {
			if check == nil {
				continue
			}
			if err := check(a); err != nil {
				return err
			}
		}
		return nil
	}
}
