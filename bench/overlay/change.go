package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
)

type changeBenchmark struct {
	Count int           `default:"100" help:"How many sites."`
	For   time.Duration `default:"15s" help:"How long to watch the results before the changes, and after each."`
}

// The first number is in the select list, and the second in the filter, which makes it part of the state.
const changedSQL = `
CREATE SOURCE t (ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (connector = 'file', path = 'in.jsonl', format = 'json', nodes = '*');
CREATE QUERY q AS SELECT window_end, count(*) AS n, %d AS version
FROM TUMBLE(t, ts, INTERVAL '1 second') WHERE year(ts) > %d GROUP BY window_end;`

const rowsPerWindow = 4

func (b changeBenchmark) Run(ctx context.Context, dir folder) error {
	in, err := os.Create(dir.path("in.jsonl"))
	if err != nil {
		return err
	}
	defer in.Close()
	results := delays{want: int64(rowsPerWindow * b.Count)}
	nodes, err := cluster.Start(cluster.Config{
		Overlay: newOverlay(b.Count, scatter(rand.New(rand.NewPCG(1, 0)), b.Count)), BaseDir: string(dir),
		Print: func(string, batch.Schema) func(*batch.Batch) error { return results.take },
	})
	if err != nil {
		return err
	}
	defer nodes.Close()
	ctx, stop := context.WithCancel(ctx)
	var writer errgroup.Group
	defer func() { stop(); _ = writer.Wait() }()
	writer.Go(func() error {
		for at := time.Now().Truncate(time.Second).Add(time.Second); sleep(ctx, time.Until(at)); at = at.Add(time.Second / rowsPerWindow) {
			if _, err := fmt.Fprintf(in, "{\"ts\":%q}\n", at.UTC().Format(time.RFC3339Nano)); err != nil {
				return err
			}
		}
		return nil
	})
	for i, step := range []string{"With no change", "A new select list", "A new filter"} {
		began := time.Now()
		if _, err := nodes.Apply(ctx, apply.Script{Text: fmt.Sprintf(changedSQL, i, i/2)}, apply.Options{Replace: true}); err != nil {
			return err
		}
		for sleep(ctx, 100*time.Millisecond) {
			if !slices.ContainsFunc(nodes.Status().Queries, func(q status.Query) bool { return q.State == status.Starting || len(q.Outdated) > 0 }) {
				break
			}
		}
		reached := time.Since(began)
		if i == 0 {
			sleep(ctx, b.For) // while its merge settles
			_, _ = results.worst()
		}
		sleep(ctx, b.For)
		worst, err := results.worst()
		if err != nil {
			return err
		}
		fmt.Printf("%s: it ran at all %d sites after %.1f s, and the slowest result took %.2f s.\n", step, b.Count, reached.Seconds(), worst.Seconds())
	}
	return nil
}

// delays checks that each window comes once and whole, and times it from its end.
type delays struct {
	mu         sync.Mutex
	want, last int64
	longest    time.Duration
	fault      error
}

func (d *delays) take(rows *batch.Batch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, end := range rows.Columns[0].Ints {
		if n := rows.Columns[1].Ints[i]; n != d.want || d.last != 0 && end != d.last+int64(time.Second) {
			d.fault = fmt.Errorf("the window that ends at %d has %d rows, and follows the one at %d", end, n, d.last)
		}
		d.last, d.longest = end, max(d.longest, time.Since(time.Unix(0, end)))
	}
	return nil
}

// worst returns the longest delay since it was last called, or the wait for a result that has not come.
func (d *delays) worst() (time.Duration, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	longest := max(d.longest, time.Since(time.Unix(1, d.last)))
	d.longest = 0
	return longest, d.fault
}
