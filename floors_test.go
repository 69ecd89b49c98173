package weir_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// floors lists the folders of internal from the bottom up, as docs/architecture.md does from the top down.
var floors = []string{
	"schedule wake wire atomicfile jsonfile", "store", "engine", "protocol", "optimise", "overlay", "connector", "status", "admission",
	"task share lookup", "home",
	"deploy", "apply reporting", "node", "api web metrics", "testbed",
}

// offline folders use no network.
var offline = []string{"engine", "protocol", "optimise"}

func floorOf(t *testing.T, path string) (folder string, floor int) {
	folder = strings.Split(path, "/")[0]
	floor = slices.IndexFunc(floors, func(names string) bool { return slices.Contains(strings.Fields(names), folder) })
	if floor < 0 {
		t.Fatalf("internal/%s is on no floor", folder)
	}
	return folder, floor
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	err := filepath.WalkDir("internal", func(path string, _ fs.DirEntry, err error) error {
		// Tests, and packages such as linktest that serve them, may use the testbed.
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(filepath.Dir(path), "test") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		folder, floor := floorOf(t, strings.TrimPrefix(filepath.ToSlash(path), "internal/"))
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if inner, ours := strings.CutPrefix(imported, "github.com/weirstream/weir/internal/"); ours {
				if _, other := floorOf(t, inner); other > floor {
					t.Errorf("%s imports %s, which is above it", path, inner)
				}
			} else if slices.Contains(offline, folder) && slices.Contains([]string{"net", "net/http", "os/exec"}, imported) {
				t.Errorf("%s imports %s", path, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
