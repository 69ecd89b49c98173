//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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
	var costs []cost
	for _, ago := range []time.Duration{day, day, 10 * time.Minute} {
		before, began := s.spent(), time.Now()
		command := exec.CommandContext(ctx, s.weir, "query", "--data", filepath.Join(s.dir, "hq"), "--output", "csv",
			"--since", end.Add(-ago).Format(layout), "SELECT count(*) AS n FROM t")
		count, err := command.Output()
		if want := fmt.Sprint("n\n", min(rows, int64(ago/step))); err != nil || strings.TrimSpace(string(count)) != want {
			return fmt.Errorf("the last %s gave %q, not %q (%w)", ago, count, want, err)
		}
		took, after := time.Since(began), s.spent()
		cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		costs = append(costs, cost{took.Seconds(), after.cpu - before.cpu + cpu.Seconds(), after.read - before.read})
	}
	all, last := costs[1], costs[2]
	fmt.Printf("all of %s, and its last ten minutes:\n", b.Size)
	fmt.Printf("  CPU      %.2f s, %.3f s: %.2f%%\n", all.cpu, last.cpu, 100*last.cpu/all.cpu)
	fmt.Printf("  read     %.0f MB, %.1f MB: %.2f%%\n", all.read/1e6, last.read/1e6, 100*last.read/all.read)
	fmt.Printf("  elapsed  %.2f s, %.3f s: %.2f%%\n", all.elapsed, last.elapsed, 100*last.elapsed/all.elapsed)
	return nil
}

// cost is in seconds and bytes.
type cost struct{ elapsed, cpu, read float64 }

// spent returns the nodes' totals. The clock of a process's CPU time is finer than the ticks in /proc.
func (s *site) spent() (c cost) {
	for _, n := range s.nodes {
		const scheduled = 2 // CPUCLOCK_SCHED, as in clock_getcpuclockid(3)
		var used unix.Timespec
		_ = unix.ClockGettime(int32(^n.Process.Pid<<3|scheduled), &used)
		var read float64
		counters, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", n.Process.Pid))
		_, _ = fmt.Sscanf(string(counters), "rchar: %f", &read)
		c.cpu, c.read = c.cpu+time.Duration(used.Nano()).Seconds(), c.read+read
	}
	return c
}
