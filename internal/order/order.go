// Package order sorts without the cost in size of package slices, which puts a
// copy of its sort into a program for each type of element.
package order

import (
	"slices"
	"sort"
)

// Sort sorts s, and keeps the order of equal elements.
func Sort[E any](s []E, compare func(a, b E) int) {
	sort.SliceStable(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
}

// Sorted returns a sorted copy of s.
func Sorted[E any](s []E, compare func(a, b E) int) []E {
	s = slices.Clone(s)
	Sort(s, compare)
	return s
}
