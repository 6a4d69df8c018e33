package clusterreach_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/clusterreach/clusterreach"

// imports returns what each directory's files import, whatever their build
// tags: for the package itself, and for its tests.
func imports(t *testing.T) (code, tests map[string][]string) {
	t.Helper()
	code, tests = make(map[string][]string), make(map[string][]string)
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || !strings.HasSuffix(path, ".go") || strings.Contains(path, "testdata") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		into, dir := code, filepath.ToSlash(filepath.Dir(path))
		if strings.HasSuffix(path, "_test.go") {
			into = tests
		}
		for _, spec := range file.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if name == module {
				into[dir] = append(into[dir], ".")
			} else if first, _, _ := strings.Cut(name, "/"); strings.Contains(first, ".") {
				into[dir] = append(into[dir], strings.TrimPrefix(name, module+"/"))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return code, tests
}

// reachable returns all that the given packages lead to, but the standard library.
func reachable(code map[string][]string, from ...string) []string {
	all := slices.Clone(from)
	for i := 0; i < len(all); i++ {
		for _, next := range code[all[i]] {
			if !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return all
}

func TestImportRules(t *testing.T) {
	code, tests := imports(t)
	// What each package may lead to. A final slash allows all below it.
	light := map[string][]string{
		".":               nil,
		"proxy":           {"."},
		"probe":           {".", "proxy", "internal/", "golang.org/x/net/"},
		"probe/probetest": {"internal/"},
		"resolve":         {".", "proxy", "probe", "internal/", "golang.org/x/net/"},
		"healthz":         {".", "proxy", "probe", "internal/", "golang.org/x/net/"},
	}
	for pkg, allowed := range light {
		for _, dep := range reachable(code, code[pkg]...) {
			if !slices.ContainsFunc(allowed, func(a string) bool { return dep == a || strings.HasSuffix(a, "/") && strings.HasPrefix(dep, a) }) {
				t.Errorf("%s depends on %s", pkg, dep)
			}
		}
		for _, dep := range reachable(code, tests[pkg]...) {
			if strings.Contains(dep, "k8s.io/") {
				t.Errorf("the tests of %s depend on %s", pkg, dep)
			}
		}
	}
	for _, dep := range reachable(code, "kube", "doctor") {
		if dep == "internal/cli" || strings.Contains(dep, "cobra") || strings.HasSuffix(dep, "test") {
			t.Errorf("the library depends on %s", dep)
		}
	}
	if slices.Contains(reachable(code, "kube"), "doctor") || !slices.Contains(code["doctor"], "kube") {
		t.Error("doctor must import kube, and not the reverse")
	}
	if got := code["cmd/clusterreach"]; !slices.Equal(got, []string{"internal/cli"}) {
		t.Errorf("the command imports %q, want internal/cli only", got)
	}
}
