package text_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterreach/clusterreach/internal/text"
)

func TestRedact(t *testing.T) {
	for in, want := range map[string]string{
		`Get "https://me:p@ss@a/b?x=1&Access_Token=t": EOF`: `Get "https://me:xxxxx@a/b?x=1&Access_Token=xxxxx": EOF`,
		"http://token@a and\nsocks5://me:pw@b?key=k now":    "http://xxxxx@a and\nsocks5://me:xxxxx@b?key=xxxxx now",
		"is me@example.com at https://a? yes":               "is me@example.com at https://a? yes",
	} {
		if diff := cmp.Diff(want, text.Redact(in)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestLine(t *testing.T) {
	if diff := cmp.Diff(`a b\x1b[2J\u009b\u202e\xff é`, text.Line(" a\r\n\tb\x1b[2J\u009b\u202e\xff é ")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
