package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// workload is queries of the paper's kind: a few producers, one aggregate, and a consumer.
type workload struct {
	dir     folder
	overlay *emulate.Overlay
	random  *rand.Rand
	// length is how long the files last at rowsPerSecond, and rate how fast they are read.
	length time.Duration
	rate   int

	sql     string
	answers map[string][]string // by query, as lines of CSV
}

const (
	rowsPerSecond = 200
	windowSeconds = 2
	keys          = 400
)

func newWorkload(dir folder, overlay *emulate.Overlay, random *rand.Rand, length time.Duration) *workload {
	return &workload{dir: dir, overlay: overlay, random: random, length: length, rate: rowsPerSecond, answers: map[string][]string{}}
}

// add labels the producers and gives each a file. It declares a query for each suffix, with a source of its own, so that twins share nothing.
func (w *workload) add(name string, producers []int, suffixes ...string) error {
	consumer, totals := nodeName(w.random.IntN(len(w.overlay.Nodes))), map[string]int{}
	for _, producer := range producers {
		w.overlay.Nodes[producer].Labels[name] = "yes"
		lines := []byte("ts,k,v\n")
		for i := range int(w.length.Seconds()) * rowsPerSecond {
			second, k, v := i/rowsPerSecond, i%keys, w.random.IntN(1_000_000)
			lines = fmt.Appendf(lines, "%s,%d,%d\n", stamp(second), k, v)
			totals[fmt.Sprintf("%s,%d", stamp(second/windowSeconds*windowSeconds), k)] += v
		}
		if err := os.WriteFile(w.dir.path(name+"-"+nodeName(producer)+".csv"), lines, 0o644); err != nil {
			return err
		}
	}
	var answer []string
	for group, total := range totals {
		answer = append(answer, fmt.Sprintf("%s,%d", group, total))
	}
	slices.Sort(answer)
	for _, suffix := range suffixes {
		w.sql += fmt.Sprintf(querySQL, name+suffix, name, w.rate, consumer, windowSeconds)
		w.answers[name+suffix] = answer
	}
	return nil
}

const querySQL = `
CREATE SOURCE %[1]s_in (ts TIMESTAMP, k BIGINT, v BIGINT, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
WITH (connector = 'file', path = '%[2]s-{node}.csv', nodes = '%[2]s=yes', rate = %[3]d);
CREATE SINK %[1]s_out WITH (connector = 'file', path = '%[1]s.out', format = 'csv', node = '%[4]s');
CREATE QUERY %[1]s INTO %[1]s_out AS
SELECT window_start, k, sum(v) AS total FROM TUMBLE(%[1]s_in, ts, INTERVAL '%[5]d seconds') GROUP BY window_start, k;`

func stamp(second int) string {
	return time.Date(2026, 1, 1, 0, 0, second, 0, time.UTC).Format(time.RFC3339)
}

// run runs the queries to their end, and checks their answers. Beside them runs watch, whose context ends when they do.
func (w *workload) run(ctx context.Context, seed uint64, watch func(context.Context, *cluster.Cluster) error) (status.Document, error) {
	nodes, err := cluster.Start(cluster.Config{Overlay: w.overlay, BaseDir: string(w.dir), Seed: seed})
	if err != nil {
		return status.Document{}, err
	}
	defer nodes.Close()
	ctx, ended := context.WithCancel(ctx)
	watcher, ctx := errgroup.WithContext(ctx)
	watcher.Go(func() error { return watch(ctx, nodes) })
	document, err := nodes.Run(ctx, apply.Script{Text: w.sql}, cluster.RunOptions{})
	ended()
	if err := errors.Join(watcher.Wait(), err); err != nil {
		return document, err
	}
	return document, w.check()
}

func (w *workload) check() error {
	for query, want := range w.answers {
		data, err := os.ReadFile(w.dir.path(query + ".out"))
		if err != nil {
			return err
		}
		if got := slices.Sorted(slices.Values(strings.Fields(string(data))[1:])); !slices.Equal(got, want) {
			return fmt.Errorf("the answer of %s is wrong: %d rows, for %d expected", query, len(got), len(want))
		}
	}
	return nil
}

// scatter puts nodes around five centres, and returns their round trips: up to about 300 ms.
func scatter(random *rand.Rand, nodes int) func(a, b int) float64 {
	var centres, points [][2]float64
	for range 5 {
		centres = append(centres, [2]float64{220 * random.Float64(), 150 * random.Float64()})
	}
	for range nodes {
		centre := centres[random.IntN(len(centres))]
		points = append(points, [2]float64{centre[0] + 12*random.NormFloat64(), centre[1] + 12*random.NormFloat64()})
	}
	return func(a, b int) float64 { return 4 + math.Hypot(points[a][0]-points[b][0], points[a][1]-points[b][1]) }
}
