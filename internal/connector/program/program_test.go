package program

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
)

// TestAsProgram is the program that the other tests run. It copies lines in upper case, and misbehaves halfway through a
// batch in the way that its first argument names, for as long as the file that its second names is there.
func TestAsProgram(t *testing.T) {
	if flag.NArg() != 2 {
		t.Skip("it is run by the other tests")
	}
	mode, marker := flag.Arg(0), flag.Arg(1)
	if mode == "environment" {
		fmt.Println(strings.Join(os.Environ(), " "))
		os.Exit(0)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(strings.ToUpper(lines.Text()))
		_, err := os.Stat(marker)
		switch {
		case lines.Text() == "poison" || mode == "broken" && err == nil:
			fmt.Fprintln(os.Stderr, "cannot \x1b[2Jdigest\nmore")
			os.Exit(3)
		case mode == "crash" && os.Remove(marker) == nil:
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			time.Sleep(time.Hour)
		case mode == "hang" && os.Remove(marker) == nil:
			time.Sleep(time.Hour)
		case mode == "flood":
			for block := make([]byte, 1<<20); ; {
				os.Stdout.Write(block)
			}
		}
	}
	os.Exit(0)
}

func newRunner(t *testing.T, mode string) (r *Runner, marker string) {
	t.Parallel()
	marker = filepath.Join(t.TempDir(), "marker")
	self, err := os.Executable()
	if err := errors.Join(err, os.WriteFile(marker, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	return &Runner{Command: []string{self, "-test.run=^TestAsProgram$", mode, marker}, Timeout: time.Hour, Failed: func(error) {}, Stalled: func(error) {}}, marker
}

func expect(t *testing.T, r *Runner, input string, want extension.Piped) {
	t.Helper()
	got, err := r.Pipe(t.Context(), []byte(input))
	if got.Complaint = ""; err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q refusing %v, and %v; want %q refusing %v", got.Output, got.Refused, err, want.Output, want.Refused)
	}
}

func TestACrashLosesAndRepeatsNothing(t *testing.T) {
	r, _ := newRunner(t, "crash")
	failures := 0
	r.Failed = func(error) { failures++ }
	expect(t, r, "a\nb\nc\n", extension.Piped{Output: []byte("A\nB\nC\n")})
	if failures != 1 {
		t.Errorf("%d runs failed, not 1", failures)
	}
}

func TestAHangLosesAndRepeatsNothing(t *testing.T) {
	r, marker := newRunner(t, "hang")
	// Only the run that hangs has a short time, however slow the machine is.
	r.Timeout = 300 * time.Millisecond
	var failure error
	r.Failed = func(err error) { failure, r.Timeout = err, time.Hour; os.Remove(marker) }
	expect(t, r, "a\nb\nc\n", extension.Piped{Output: []byte("A\nB\nC\n")})
	if failure == nil || failure.Error() != "it did not finish within 300ms" {
		t.Errorf("the failure was %v", failure)
	}
}

func TestOnlyTheLinesAtFaultAreRefused(t *testing.T) {
	r, _ := newRunner(t, "copy")
	const reason = `exit status 3: cannot \x1b[2Jdigest`
	expect(t, r, "poison\nb\nc\npoison\ne\n", extension.Piped{
		Output: []byte("B\nC\nE\n"), Refused: []extension.Refusal{{Line: 0, Reason: reason}, {Line: 3, Reason: reason}},
	})
}

func TestNoLineIsRefusedWhileTheProgramIsBroken(t *testing.T) {
	r, marker := newRunner(t, "broken")
	if err := os.Rename(marker, marker+".off"); err != nil {
		t.Fatal(err)
	}
	expect(t, r, "a\n", extension.Piped{Output: []byte("A\n")})
	if err := os.Rename(marker+".off", marker); err != nil {
		t.Fatal(err)
	}
	var stalls []bool
	r.Stalled = func(err error) {
		if stalls = append(stalls, err != nil); len(stalls) == strikes+1 {
			os.Remove(marker)
		}
	}
	expect(t, r, "b\nc\n", extension.Piped{Output: []byte("B\nC\n")})
	if want := []bool{true, true, true, true, false}; !reflect.DeepEqual(stalls, want) {
		t.Errorf("the stalls were %v, not %v", stalls, want)
	}
}

func TestHopelessProgramsAreErrors(t *testing.T) {
	for mode, want := range map[string]string{"flood": "over 64 MiB", "broken": "each of its first 10 rows", "missing": "no such file"} {
		t.Run(mode, func(t *testing.T) {
			r, _ := newRunner(t, mode)
			if mode == "missing" {
				r.Command[0], r.Patience = filepath.Join(t.TempDir(), "gone"), time.Millisecond
			}
			if _, err := r.Pipe(t.Context(), []byte(strings.Repeat("a\n", 16))); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestCancellingEndsAHungProgram(t *testing.T) {
	r, _ := newRunner(t, "hang")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := r.Pipe(ctx, []byte("a\n")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTheNodesEnvironmentIsNotPassedOn(t *testing.T) {
	r, _ := newRunner(t, "environment")
	expect(t, r, "a\n", extension.Piped{Output: []byte("PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 TZ=UTC\n")})
}

func TestJQ(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("jq is not installed")
	}
	r, _ := newRunner(t, "")
	commands, err := Declare([]string{`split=jq -c '{a, b: .list[], c: "\(.a)$HOME"}'`})
	if err != nil {
		t.Fatal(err)
	}
	r.Command = commands["split"]
	expect(t, r, `{"a":1,"list":[2,3]}`+"\n"+`{"a":4,"list":[]}`+"\n",
		extension.Piped{Output: []byte(`{"a":1,"b":2,"c":"1$HOME"}` + "\n" + `{"a":1,"b":3,"c":"1$HOME"}` + "\n")})
}

func TestDeclarations(t *testing.T) {
	self, _ := os.Executable()
	for text, want := range map[string]string{
		"a=SELF":                                 "map[a:[]]",
		`a = SELF x\ y "" 'p "q' "\"\n" $HOME *`: `map[a:["x y" "" "p \"q" "\"\\n" "$HOME" "*"]]`,
		"a=SELF 'x\n|,' '|'\r\n\nb=SELF k=v":     `map[a:["x\n|," "|"] b:["k=v"]]`,
		"SELF":                                   "write NAME=COMMAND",
		"a=":                                     "a: the command is empty",
		"A=SELF":                                 "is not a name",
		"a=SELF\na=SELF":                         "a is declared twice",
		"a=SELF 'x":                              "a ' is not closed",
		"a=SELF | sort":                          "| needs a shell",
		"a=weir-no-such-program":                 "executable file not found",
	} {
		commands, err := Declare([]string{strings.ReplaceAll(text, "SELF", "'"+self+"'")})
		arguments := map[string][]string{}
		for name, command := range commands {
			arguments[name] = command[1:]
		}
		got := strings.NewReplacer(`"a":`, "a:", `"b":`, "b:").Replace(fmt.Sprintf("%q", arguments))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
