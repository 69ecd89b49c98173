package flow

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

func settings(seeds int, parts ...string) Settings {
	o := solve.Defaults(solve.Auto)
	return Settings{
		Seed: 1, Seeds: seeds, Parts: parts, Depths: []int{1, 3}, Delays: 5000, Gradient: o.Gradient, Buffer: o.Buffer,
		Rounds: map[solve.Algorithm]int{solve.Auto: 200, solve.Gradient: 3000, solve.Backpressure: 6000},
	}
}

func run(t *testing.T, s Settings) *Report {
	t.Helper()
	r, err := Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func within(t *testing.T, what string, s Spread, rounds int) {
	t.Helper()
	if s.Median == nil || *s.Median > rounds {
		t.Errorf("%s takes a median %s rounds, want at most %d", what, s.text(), rounds)
	}
}

func TestRecoveryAndLoss(t *testing.T) {
	r := run(t, settings(11, "changes", "loss"))
	for _, c := range r.Changes[:2] {
		within(t, c.Name, c.To95.Held, 10)
	}
	within(t, r.Loss[0].Name, r.Loss[0].To95.Held, 50)
}

func TestPaperExperiment(t *testing.T) {
	r := run(t, settings(3, "paper", "depth"))
	within(t, "auto", r.Algorithms[solve.Auto].To95.Rounds, 30)
	for algorithm, c := range r.Algorithms {
		if c.FinalMedian < 0.9 || c.FinalMedian > 1 {
			t.Errorf("%s ends at %v", algorithm, c.FinalMedian)
		}
	}
	var out strings.Builder
	if r.Print(&out); !strings.Contains(out.String(), "almost 100000") {
		t.Errorf("got:\n%s", &out)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Error(err)
	}
	dir := t.TempDir()
	if err := r.Plot(dir); err != nil {
		t.Fatal(err)
	}
	if svg, err := os.ReadFile(filepath.Join(dir, "flow-utility.svg")); err != nil || !strings.Contains(string(svg), ">optimum<") {
		t.Errorf("the chart has no optimum: %v", err)
	}
}

func TestSameSeedSameResult(t *testing.T) {
	if s := settings(2, "loss"); !reflect.DeepEqual(run(t, s), run(t, s)) {
		t.Error("two runs differ")
	}
}

func TestSpreadCountsMissesAsSlowest(t *testing.T) {
	for want, times := range map[string][]int{"2": {3, 1, 2}, "5 (2)": {never, 1, 5}, "- (1)": {never, 1, never}} {
		if got := spread(times).text(); got != want {
			t.Errorf("%v: got %q, want %q", times, got, want)
		}
	}
}
