package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// printed runs a command that must succeed, and returns its results.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if exit := run(t.Context(), args, console{stdout: &stdout, stderr: &stderr}); exit != 0 {
		t.Fatalf("weir %q: exit %d: %s", args, exit, &stderr)
	}
	return stdout.String()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	word := regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
	var check func(path []string, command *kong.Node)
	check = func(path []string, command *kong.Node) {
		_, examples, _ := strings.Cut(command.Detail, "Examples:")
		own := "weir " + strings.Join(path, " ")
		if len(path) > 0 && (!strings.Contains(examples, own) || !strings.Contains(printed(t, append(path, "--help")...), "Examples:")) {
			t.Errorf("%s has no examples in its help", own)
		}
		for line := range strings.Lines(examples) {
			line = regexp.MustCompile(` [>|] .*`).ReplaceAllString(line, "")
			if words := word.FindAllString(line, -1); len(words) > 0 && words[0] == "weir" {
				if _, err := kong.Must(new(commands)).Parse(words[1:]); err != nil {
					t.Errorf("the example %s: %v", strings.TrimSpace(line), err)
				}
			}
		}
		for _, child := range command.Children {
			if !child.Hidden {
				check(append(path, child.Name), child)
			}
		}
	}
	check(nil, kong.Must(new(commands)).Model.Node)
}

// completions returns the candidates for the last word, without their descriptions.
func completions(t *testing.T, words ...string) string {
	t.Helper()
	text := printed(t, append([]string{"complete", "--"}, words...)...)
	return strings.Join(strings.Fields(regexp.MustCompile(`\t.*`).ReplaceAllString(text, "")), " ")
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"d":                          "demo dashboard drain",
		"comp":                       "completion",
		"completion ":                "bash zsh fish",
		"sim m":                      "migration",
		"run --ov":                   "--overlay",
		"run -o ":                    "table json csv",
		"run --placement=pro":        "probed producer",
		"run --placement = pro":      "probed producer",
		"run --output =":             "table json csv",
		"run --overlay ":             "",
		"run --overlay sim --rep":    "--report",
		"status --json --da":         "--data",
		"drain --data /nonexistent ": "",
		"nonsense --nonsense a,b --": "--help",
	} {
		if got := completions(t, strings.Split(line, " ")...); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestCompletionScripts(t *testing.T) {
	// This stands in for the binary: it offers its own arguments back.
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "weir"), []byte("#!/bin/sh\nprintf '%s\\tabout\\n' \"$4-$1$2$3\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for shell, drive := range map[string]string{
		"bash": "%s\nCOMP_WORDS=(weir sim m) COMP_CWORD=2; _weir weir; echo \"${COMPREPLY[@]}\"",
		"zsh":  "compdef() { :; }; compset() { :; }; _describe() { print -l ${(P)2}; }\n%s\nwords=(weir sim m) CURRENT=3; _weir",
		"fish": "%s\ncomplete -C 'weir sim m'",
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skipf("%s is not installed", shell)
			}
			command := exec.Command(shell, "-c", fmt.Sprintf(drive, printed(t, "completion", shell)))
			command.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir}
			if out, err := command.CombinedOutput(); err != nil || !strings.HasPrefix(string(out), "m-complete--sim") {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}
