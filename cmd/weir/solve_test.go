package main

import (
	"strings"
	"testing"
)

func TestSolveCommand(t *testing.T) {
	const example = "../../examples/flow/paper.json"
	for _, c := range []struct {
		args, stdin string
		exit        int
		want        string
	}{
		{"solve " + example, "", 0, "server3: cpu"},
		{"solve " + example + " --json --algorithm backpressure --rounds 7", "", 0, `"rounds":7,`},
		{"solve - --json", `{"streams": []}`, 0, `{"utility":0,"bound":0,`},
		{"solve -", `{"streams": [{"name": "s"}]}`, exitBadInput, "standard input:1:14: "},
		{"solve absent.json", "", exitBadInput, "absent.json"},
		{"solve " + example + " --rounds 0", "", exitBadInput, "--rounds"},
		{"solve " + example + " --eta NaN", "", exitBadInput, "--eta"},
		{"sim flow --seeds 0", "", exitBadInput, "--seeds"},
		{"sim flow --parts=", "", exitBadInput, "--parts is empty"},
		{"sim flow --plot " + example, "", exitBadInput, "--plot needs a folder"},
		{"sim flow --seeds 1 --parts changes", "", 0, "node dies"},
	} {
		var out strings.Builder
		exit := run(t.Context(), strings.Fields(c.args), console{stdin: strings.NewReader(c.stdin), stdout: &out, stderr: &out})
		if exit != c.exit || !strings.Contains(out.String(), c.want) {
			t.Errorf("weir %s: exit %d, want %d and %q:\n%s", c.args, exit, c.exit, c.want, &out)
		}
	}
}
