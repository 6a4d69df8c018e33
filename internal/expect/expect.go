// Package expect holds the comparisons that the tests share.
package expect

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterreach/clusterreach"
)

// Equal fails the test with a diff unless want and got are equal.
func Equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Finding fails the test unless a finding has the code, and all the parts in its text.
func Finding(t testing.TB, findings clusterreach.Findings, code clusterreach.Code, parts ...string) {
	t.Helper()
	for _, f := range findings {
		if f.Code == code && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.String(), part) }) {
			return
		}
	}
	t.Errorf("no finding %s with %q among:\n%q", code, parts, findings)
}
