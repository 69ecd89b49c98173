package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/alecthomas/kong"
)

func TestProgramsAreDeclaredByFlagEnvironmentOrFile(t *testing.T) {
	self, _ := os.Executable()
	first, second := fmt.Sprintf(`'%s' '{a, b: "\(.c)"}'`, self), fmt.Sprintf(`'%s' x=1,2`, self)
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "programs:\n  one: %q\n  two: %q\n", first, second), 0o600); err != nil {
		t.Fatal(err)
	}
	for environment, args := range map[string][]string{
		"ignored=false":                    {"--program", "one=" + first, "--program=two=" + second},
		"one=" + first + "\ntwo=" + second: nil,
		"":                                 {"--config", file},
	} {
		t.Setenv("WEIR_PROGRAM", environment)
		var command struct {
			Node nodeCommand `cmd:""`
		}
		if _, err := kong.Must(&command).Parse(append([]string{"node"}, args...)); err != nil {
			t.Fatal(err)
		}
		set, err := command.Node.extensions()
		if err != nil || len(set.Programs) != 2 ||
			!slices.Equal(set.Programs["one"], []string{self, `{a, b: "\(.c)"}`}) || !slices.Equal(set.Programs["two"], []string{self, "x=1,2"}) {
			t.Errorf("%q with %q gave %q, %v", args, environment, set.Programs, err)
		}
	}
}
