package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// application is a copy of a folder under examples, with the command from its README.
type application struct {
	t    *testing.T
	dir  string
	args []string
}

func copyApplication(t *testing.T, name string) *application {
	t.Parallel()
	a := &application{t: t, dir: t.TempDir()}
	if err := os.CopyFS(a.dir, os.DirFS("../../examples/"+name)); err != nil {
		t.Fatal(err)
	}
	command := regexp.MustCompile(`(?m)^weir (run .*)`).FindStringSubmatch(a.read("README.md"))[1]
	for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(command, -1) {
		a.args = append(a.args, strings.ReplaceAll(strings.Trim(word, "'"), "examples/"+name, a.dir))
	}
	return a
}

func (a *application) read(name string) string {
	data, err := os.ReadFile(filepath.Join(a.dir, name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		var packed *gzip.Reader
		if packed, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(packed)
		}
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return string(data)
}

// watchedOutput shows all that has been printed to a function, at each write.
type watchedOutput struct {
	mu    sync.Mutex
	text  strings.Builder
	watch func(text string)
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text.Write(p)
	w.watch(w.text.String())
	return len(p), nil
}

// run returns the printed lines, sorted. It is interrupted once enough, if set, is true of them.
func (a *application) run(enough func(text string) bool) []string {
	ctx, cancel := context.WithTimeout(a.t.Context(), 5*time.Minute)
	defer cancel()
	stdout := &watchedOutput{watch: func(text string) {
		if enough != nil && enough(text) {
			cancel()
		}
	}}
	stderr := &watchedOutput{watch: func(string) {}}
	if exit := run(ctx, a.args, console{strings.NewReader(""), stdout, stderr}); exit != 0 {
		a.t.Fatalf("exit %d: %s", exit, stderr.text.String())
	}
	return slices.Sorted(slices.Values(strings.Fields(stdout.text.String())))
}

func TestTheWebLogApplication(t *testing.T) {
	a := copyApplication(t, "weblogs")
	var want []string
	clients, views := map[int]map[string]bool{}, [2]map[string]int{{}, {}}
	for _, site := range []string{"tokyo", "osaka", "seoul", "singapore", "oregon", "virginia", "london"} {
		var requests, errors [10]float64
		for line := range strings.Lines(a.read("logs/" + site + ".log.gz")) {
			fields := strings.Fields(line)
			minute, _ := strconv.Atoi(strings.Split(fields[3], ":")[2])
			if requests[minute]++; fields[8] >= "500" {
				errors[minute]++
			}
			if clients[minute] == nil {
				clients[minute] = map[string]bool{}
			}
			if clients[minute][fields[0]] = true; strings.HasPrefix(fields[6], "/products/") {
				views[minute/5][fields[6]]++
			}
		}
		for minute := range requests {
			if percent := 100 * errors[minute] / requests[minute]; percent > 5 {
				want = append(want, fmt.Sprintf(`{"minute":"2026-03-02T09:%02d:00Z","site":%q,"error_percent":%.1f}`, minute, site, percent))
			}
		}
	}
	for minute, seen := range clients {
		want = append(want, fmt.Sprintf(`{"minute":"2026-03-02T09:%02d:00Z","clients":%d}`, minute, len(seen)))
	}
	for half, counts := range views {
		paths := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
		for _, path := range paths[:3] {
			want = append(want, fmt.Sprintf(`{"since":"2026-03-02T09:%02d:00Z","path":%q,"views":%d}`, 5*half, path, counts[path]))
		}
	}
	slices.Sort(want)
	if got := a.run(nil); len(want) != 18 || !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestTheNetworkApplication(t *testing.T) {
	a := copyApplication(t, "network")
	// It runs until it has seen everything, however slow the machine is.
	limit := slices.Index(a.args, "--for")
	a.args = slices.Delete(a.args, limit, limit+2)
	missing := func(text string) []string {
		return slices.DeleteFunc([]string{
			`"one_end":"madrid","other_end":"paris","best_ms":[4-9]\d\d\.`,
			`"one_end":"madrid","other_end":"oslo","best_ms":null,"unanswered":[1-9]`,
			`"node":"paris","sent_per_s":\d{4,}\.0,"cpu_percent":[\d.]+,"tasks":[4-9]`,
			`"sender":"paris","receiver":"noc","query":"upload","data_per_s":\d{4,}`,
		}, func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) })
	}
	got := strings.Join(a.run(func(text string) bool { return len(missing(text)) == 0 }), "\n")
	if patterns := missing(got); len(patterns) > 0 {
		t.Errorf("nothing matches %q in\n%s", patterns, got)
	}
}

// TestAsFreezerDecoder does the work of the example's jq program, when the test binary is run in its place.
func TestAsFreezerDecoder(t *testing.T) {
	if flag.Arg(0) != "decode" {
		t.Skip("it is run by another test")
	}
	for rows := json.NewDecoder(os.Stdin); rows.More(); {
		var row struct{ Time, Frame string }
		if rows.Decode(&row) != nil {
			os.Exit(1)
		}
		unit, text, _ := strings.Cut(row.Frame, ";")
		if tenths, err := strconv.ParseFloat(text, 64); err == nil {
			fmt.Printf(`{"time":%q,"unit":%q,"celsius":%g}`+"\n", row.Time, unit, (tenths/10-32)/1.8)
		}
	}
	os.Exit(0)
}

func TestTheShopsApplication(t *testing.T) {
	t.Parallel()
	t.Run("jq", func(t *testing.T) {
		if _, err := exec.LookPath("jq"); err != nil {
			t.Skip("jq is not installed")
		}
		checkShops(copyApplication(t, "shops"))
	})
	t.Run("go", func(t *testing.T) {
		a := copyApplication(t, "shops")
		self, _ := os.Executable()
		a.args[slices.Index(a.args, "--program")+1] = fmt.Sprintf("decode='%s' -test.run=^TestAsFreezerDecoder$ decode", self)
		checkShops(a)
	})
}

func checkShops(a *application) {
	trail := filepath.Join(a.dir, "audit.jsonl")
	os.Remove(trail)
	got := a.run(nil)
	alarms := regexp.MustCompile(`"degrees_over":[34]\.\d`).ReplaceAllString(strings.Join(got, "\n"), "")
	const want = `{"minute":"2026-03-02T09:10:00Z","shop":"york","unit":"fridge-2",}
{"minute":"2026-03-02T09:11:00Z","shop":"york","unit":"fridge-2",}
{"minute":"2026-03-02T09:12:00Z","shop":"york","unit":"fridge-2",}
{"minute":"2026-03-02T09:22:00Z","shop":"hull","unit":"freezer-1",}
{"minute":"2026-03-02T09:23:00Z","shop":"hull","unit":"freezer-1",}`
	if alarms != want {
		a.t.Errorf("the alarms were\n%s", strings.Join(got, "\n"))
	}
	var readings []string
	for _, shop := range []string{"hull", "leeds", "york"} {
		for _, line := range strings.Fields(a.read("sensors/" + shop + "-fridges.csv.gz"))[1:] {
			fields := strings.Split(line, ",")
			celsius, _ := strconv.ParseFloat(fields[2], 64)
			readings = append(readings, fmt.Sprintf(`{"shop":%q,"time":%q,"unit":%q,"celsius":%g}`, shop, fields[0], fields[1], celsius))
		}
	}
	audited := strings.Fields(strings.ReplaceAll(a.read("audit.jsonl"), ".0}", "}"))
	slices.Sort(readings)
	if slices.Sort(audited); !slices.Equal(audited, readings) {
		a.t.Errorf("the audit trail's %d rows are not the %d readings", len(audited), len(readings))
	}
}
