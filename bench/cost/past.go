//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
)

type pastBenchmark struct {
	Size string `default:"5GB" help:"The size of the log, which covers a day."`
}

func (b pastBenchmark) Run(ctx context.Context, s *site) error {
	const row, day = `{"k":%6d,"v":4.5,"ts":"%s"}` + "\n", 24 * time.Hour
	size, err := spec.ParseSize(b.Size)
	if err != nil {
		return err
	}
	const layout = "2006-01-02T15:04:05.000Z"
	rows, end, log := max(1, size/int64(len(fmt.Sprintf(row, 0, layout)))), time.Now().UTC().Truncate(time.Second), bufio.NewWriter(s.input)
	step := day / time.Duration(rows)
	for i := rows; i > 0; i-- {
		fmt.Fprintf(log, row, i%1000, end.Add(-time.Duration(i)*step).Format(layout))
	}
	if err := log.Flush(); err != nil {
		return err
	}
	if err := s.apply(ctx); err != nil {
		return err
	}
	// The first query warms the page cache.
	var took []time.Duration
	for _, ago := range []time.Duration{day, day, 10 * time.Minute} {
		began := time.Now()
		count, err := exec.CommandContext(ctx, s.weir, "query", "--data", filepath.Join(s.dir, "hq"), "--output", "csv",
			"--since", end.Add(-ago).Format(layout), "SELECT count(*) AS n FROM t").Output()
		took = append(took, time.Since(began))
		if want := fmt.Sprint("n\n", min(rows, int64(ago/step))); err != nil || strings.TrimSpace(string(count)) != want {
			return fmt.Errorf("the last %s gave %q, not %q (%w)", ago, count, want, err)
		}
	}
	fmt.Printf("all of %s took %s, and its last ten minutes %s: %.2f%%\n",
		b.Size, took[1].Round(time.Millisecond), took[2].Round(time.Millisecond), 100*took[2].Seconds()/took[1].Seconds())
	return nil
}
