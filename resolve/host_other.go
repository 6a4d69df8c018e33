//go:build !linux

package resolve

import (
	"errors"
	"net/netip"
)

func readRoutes(map[int]string) ([]Route, error) { return nil, errors.ErrUnsupported }

func temporaryAddrs() map[netip.Addr]bool { return nil }
