//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestAnswersDifferOnlyInValues(t *testing.T) {
	read := func(text string) (a answer) {
		if err := a.add(strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
		return a
	}
	want := read("2026-01-01T00:00:00.5Z,a,908\n2026-01-01T00:01:00Z,b,0.30000000000000004\n")
	for text, same := range map[string]bool{
		"\"2026-01-01 00:01:00Z\",b,0.300\n2026-01-01 00:00:00.500,a,908.000\n": true,
		"2026-01-01 00:00:00.501,a,908\n2026-01-01 00:01:00,b,0.3\n":            false,
		"2026-01-01 00:00:00.5,b,908\n2026-01-01 00:01:00,a,0.3\n":              false,
		"2026-01-01 00:00:00.5,a,908.001\n2026-01-01 00:01:00,b,0.3\n":          false,
		"2026-01-01 00:00:00.5,a,908\n":                                         false,
	} {
		if got := read(text) == want; got != same {
			t.Errorf("%q: same is %v", text, got)
		}
	}
}

func TestEveryJobHasAQueryForEverySystem(t *testing.T) {
	t.Chdir("../..")
	for _, j := range allJobs() {
		for _, system := range []string{"weir", "duckdb", "flink"} {
			script, err := j.script(system)
			if _, query := statements(script); err != nil || !strings.Contains(query, "SELECT") || !strings.Contains(script, j.inputs[0]) {
				t.Errorf("%s for %s: %v in %q", j.name, system, err, script)
			}
		}
	}
}
