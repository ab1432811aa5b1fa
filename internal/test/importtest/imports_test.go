// Package importtest holds the layout to its rules. It reads the source, so it covers every operating system's files.
package importtest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/culvert/culvert/"

// layers are in order from the top. A package imports only from its own layer and those below.
var layers = [][]string{
	{"cmd", "examples"},
	{"broker", "relay", "sdk", "regions"},
	{"internal/web"},
	{"internal/control"},
	{"internal/driver"},
	{"internal/engine"},
	{"pipe/transport"},
	{"internal/net"},
	{"internal/limit"},
	{"internal/util"},
}

// plainTypes may be imported by any package, and import only each other.
var plainTypes = []string{"pipe", "broker/api", "internal/control/grant"}

// testHelpers are for tests to import, and may use any layer.
var testHelpers = []string{"internal/test", "pipe/transport/transporttest"}

var positions = token.NewFileSet()

// parseModule returns the files of each package, without its tests, by the package's folder.
var parseModule = sync.OnceValues(func() (map[string][]*ast.File, error) {
	root, packages := os.DirFS("../../.."), map[string][]*ast.File{}
	return packages, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", "node_modules", "testdata"}, entry.Name()) || under(name, testHelpers...)):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
		packages[path.Dir(name)] = append(packages[path.Dir(name)], file)
		return err
	})
})

func packagesUnder(t *testing.T, folder string) map[string][]*ast.File {
	t.Helper()
	all, err := parseModule()
	found := maps.Clone(all)
	maps.DeleteFunc(found, func(name string, _ []*ast.File) bool { return folder != "" && !under(name, folder) })
	if err != nil || len(found) == 0 {
		t.Fatalf("no packages under %q: %v", folder, err)
	}
	return found
}

func under(name string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
}

// importsOf names this module's packages by their folders.
func importsOf(files []*ast.File) (names []string) {
	for _, file := range files {
		for _, spec := range file.Imports {
			names = append(names, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// layerOf is -1 for a package in none.
func layerOf(name string) int {
	if slices.Contains(plainTypes, name) {
		return len(layers)
	}
	return slices.IndexFunc(layers, func(folders []string) bool { return under(name, folders...) })
}

func TestImportsPointDownTheLayers(t *testing.T) {
	all := packagesUnder(t, "")
	for name, files := range all {
		if layerOf(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, imported := range importsOf(files) {
			if under(imported, testHelpers...) || all[imported] != nil && layerOf(imported) < layerOf(name) {
				t.Errorf("%s imports %s, which is above it", name, imported)
			}
		}
	}
}

// wantNoLink follows imports from the packages in a folder, and reports the way to each one that is banned.
func wantNoLink(t *testing.T, folder string, banned func(name string) bool) {
	t.Helper()
	all, seen := packagesUnder(t, ""), map[string]bool{}
	var follow func(way, name string)
	follow = func(way, name string) {
		if banned(name) {
			t.Error(way + name)
		} else if !seen[name] {
			seen[name] = true
			for _, imported := range importsOf(all[name]) {
				follow(way+name+" imports ", imported)
			}
		}
	}
	for name := range packagesUnder(t, folder) {
		follow("", name)
	}
}

func TestAGameServerLinksNoTransport(t *testing.T) {
	wantNoLink(t, "sdk/gameserver", func(name string) bool {
		return under(name, "pipe/transport", "github.com/quic-go", "github.com/gorilla")
	})
}

func TestGamesLinkNoServerCode(t *testing.T) {
	shared := []string{"broker/api", "relay/blitz", "internal/limit/memory", "internal/limit/limitflag"}
	wantNoLink(t, "sdk", func(name string) bool {
		return !slices.Contains(shared, name) &&
			under(name, "broker", "relay", "internal/web", "internal/limit", "github.com/redis", "github.com/prometheus")
	})
}

func TestTheEngineHasNoSocketsGoroutinesOrClock(t *testing.T) {
	clock := strings.Fields("Now Since Until Sleep After AfterFunc Tick NewTimer NewTicker")
	for name, files := range packagesUnder(t, "internal/engine") {
		for _, imported := range importsOf(files) {
			if imported != "net/netip" && under(imported, "net", "os", "syscall", "context", "pipe/transport", "internal/net") {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.GoStmt:
					t.Errorf("%s starts a goroutine", positions.Position(node.Pos()))
				case *ast.SelectorExpr:
					if node.Sel.Name == "Go" {
						t.Errorf("%s starts a goroutine", positions.Position(node.Pos()))
					} else if from, ok := node.X.(*ast.Ident); ok && from.Name == "time" && slices.Contains(clock, node.Sel.Name) {
						t.Errorf("%s uses the clock", positions.Position(node.Pos()))
					}
				}
			}
		}
	}
}
