package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

const manualPatience = 3 * time.Minute

// The test binary stands in for weir when it is run under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "weir" {
		main()
	}
	_ = flag.Set("test.parallel", "8") // the tests mostly wait
	os.Exit(m.Run())
}

// terminal runs commands as a reader of the manual would.
type terminal struct {
	t        *testing.T
	dir, bin string
}

func newTerminal(t *testing.T, dir string) *terminal {
	self, err := os.Executable()
	r := &terminal{t: t, dir: dir, bin: t.TempDir()}
	if err == nil {
		err = os.Symlink(self, filepath.Join(r.bin, "weir"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *terminal) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "PATH="+r.bin+":"+os.Getenv("PATH"))
	return cmd
}

func (r *terminal) run(script string) (stdout string, err error) {
	var stderr strings.Builder
	cmd := r.command(script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s\n%w: %s", script, err, &stderr)
	}
	return string(out), err
}

func (r *terminal) mustRun(script string) string {
	r.t.Helper()
	out, err := r.run(script)
	if err != nil {
		r.t.Fatal(err)
	}
	return out
}

func (r *terminal) until(attempt func() error) {
	r.t.Helper()
	for deadline := time.Now().Add(manualPatience); ; time.Sleep(100 * time.Millisecond) {
		if err := attempt(); err == nil {
			return
		} else if time.Now().After(deadline) {
			r.t.Fatal(err)
		}
	}
}

// startNode runs a node until the test ends, and requires that it then stops cleanly.
func (r *terminal) startNode(line string) {
	var log strings.Builder
	cmd := r.command("exec " + line)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			r.t.Errorf("%s: %v\n%s", line, err, &log)
		}
	})
	r.until(func() error {
		response, err := http.Get("http://" + regexp.MustCompile(`--http (\S+)`).FindStringSubmatch(line)[1] + "/healthz")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

type block struct{ language, text string }

func blocksOf(t *testing.T, page string) (blocks []block) {
	text, err := os.ReadFile(filepath.Join("..", "..", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block{match[1], match[2]})
	}
	return blocks
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	r, blocks := newTerminal(t, t.TempDir()), blocksOf(t, "docs/tutorial.md")
	for i, b := range blocks {
		switch {
		case b.language == "sql" || b.language == "yaml":
			if err := os.WriteFile(filepath.Join(r.dir, strings.Fields(b.text)[1]), []byte(b.text), 0o644); err != nil {
				t.Fatal(err)
			}
		case b.language == "text":
		case i+1 < len(blocks) && blocks[i+1].language == "text":
			r.until(func() error {
				got, err := r.run(b.text)
				if err == nil && got != blocks[i+1].text {
					err = fmt.Errorf("%sprinted\n%sbut the page says\n%s", b.text, got, blocks[i+1].text)
				}
				return err
			})
		case strings.Contains(b.text, " &\n"):
			for line := range strings.Lines(b.text) {
				line = regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(line, func(string) string { return connectortest.FreeAddress(t) })
				if command, background := strings.CutSuffix(line, " &\n"); background {
					r.startNode(command)
				} else {
					r.mustRun(line)
				}
			}
		default:
			r.mustRun(b.text)
		}
	}
}

func TestTheReadmeWorksAsWritten(t *testing.T) {
	t.Parallel()
	ran := 0
	for _, b := range blocksOf(t, "README.md") {
		var commands []string
		if b.language == "sql" {
			commands = append(commands, "cd examples/weblogs; weir run --overlay overlay.yaml - <<'END'\n"+b.text+"END")
		}
		for line := range strings.Lines(b.text) {
			if arguments, ok := strings.CutPrefix(line, "go run ./cmd/weir "); ok {
				commands = append(commands, "weir "+arguments)
			}
		}
		for _, command := range commands {
			ran++
			t.Run(fmt.Sprint(ran), func(t *testing.T) {
				t.Parallel()
				if !strings.Contains(newTerminal(t, filepath.Join("..", "..")).mustRun(command), `"2026-03-02T09:09:00Z"`) {
					t.Errorf("%s did not print the last minute", command)
				}
			})
		}
	}
	if ran < 2 {
		t.Errorf("only %d commands were found", ran)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		found, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		pages = append(pages, found...)
	}
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(string(text), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
