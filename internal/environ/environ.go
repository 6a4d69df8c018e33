// Package environ reads an environment that is held as a value.
package environ

import "strings"

// Get returns the last value of a name in a list of "NAME=value" strings.
func Get(environ []string, name string) (value string) {
	for _, kv := range environ {
		if v, ok := strings.CutPrefix(kv, name+"="); ok {
			value = v
		}
	}
	return value
}
