package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/testbed/emulate"
)

// workload is the paper's kind of query: a few producers, one aggregate, and a consumer.
type workload struct {
	name      string
	producers []int
	consumer  int
	// totals is the right answer, as lines of CSV.
	totals []string
}

const (
	rowsPerSecond = 200
	windowSeconds = 2
	keys          = 400
)

// newWorkload labels the producers, and gives each a file that lasts the given time.
func newWorkload(dir folder, overlay *emulate.Overlay, random *rand.Rand, name string, producers []int, length time.Duration) (workload, error) {
	w := workload{name: name, producers: producers, consumer: random.IntN(len(overlay.Nodes))}
	totals := map[string]int{}
	for _, producer := range producers {
		overlay.Nodes[producer].Labels[name] = "yes"
		lines := []byte("ts,k,v\n")
		for i := range int(length.Seconds()) * rowsPerSecond {
			second, k, v := i/rowsPerSecond, i%keys, random.IntN(1_000_000)
			lines = fmt.Appendf(lines, "%s,%d,%d\n", stamp(second), k, v)
			totals[fmt.Sprintf("%s,%d", stamp(second/windowSeconds*windowSeconds), k)] += v
		}
		if err := os.WriteFile(dir.path(name+"-"+nodeName(producer)+".csv"), lines, 0o644); err != nil {
			return w, err
		}
	}
	for group, total := range totals {
		w.totals = append(w.totals, fmt.Sprintf("%s,%d", group, total))
	}
	slices.Sort(w.totals)
	return w, nil
}

func stamp(second int) string {
	return time.Date(2026, 1, 1, 0, 0, second, 0, time.UTC).Format(time.RFC3339)
}

// sql declares the workload as a query with a source of its own, so that twins share nothing.
func (w workload) sql(query string, rate int) string {
	return fmt.Sprintf(`
CREATE SOURCE %[1]s_in (ts TIMESTAMP, k BIGINT, v BIGINT, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
WITH (connector = 'file', path = '%[2]s-{node}.csv', nodes = '%[2]s=yes', rate = %[3]d);
CREATE SINK %[1]s_out WITH (connector = 'file', path = '%[1]s.out', format = 'csv', node = '%[4]s');
CREATE QUERY %[1]s INTO %[1]s_out AS
SELECT window_start, k, sum(v) AS total FROM TUMBLE(%[1]s_in, ts, INTERVAL '%[5]d seconds') GROUP BY window_start, k;`,
		query, w.name, rate, nodeName(w.consumer), windowSeconds)
}

func (w workload) check(dir folder, query string) error {
	data, err := os.ReadFile(dir.path(query + ".out"))
	if err != nil {
		return err
	}
	if got := slices.Sorted(slices.Values(strings.Fields(string(data))[1:])); !slices.Equal(got, w.totals) {
		return fmt.Errorf("the answer of %s is wrong: %d rows, for %d expected", query, len(got), len(w.totals))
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
