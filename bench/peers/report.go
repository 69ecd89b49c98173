//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// The aims. A ratio on the wrong side of its aim is marked as a miss.
const (
	aimOverDuckDB = 1
	aimOverFlink  = 10
	aimTwoCores   = 1.6
	aimDurable    = 0.5
	aimBaseline   = 1 / 1.05
	// mostGrowth is how much more memory ten times the input may take.
	mostGrowth = 1.25
)

func (r *race) report(w io.Writer, results []result) {
	fmt.Fprintln(w, r.setting())
	peers := [][]string{{"Job", "Rows in", "MB in", "Rows out", "Weir, s", "Million rows/s", "DuckDB, s", "Flink warm, s", "Weir's rate ÷ DuckDB's", "÷ Flink's"}}
	own := [][]string{{"Job", "One core, s", "Two cores, s", "Rate ÷ one core's", "Durable node, s", "Rate ÷ `weir run`'s"}}
	memory := [][]string{{"Job", "Weir, MB", "On ten times the input, MB", "Growth", "Durable node, MB", "DuckDB, MB"}}
	earlier := [][]string{{"Job", "`weir run`, s", "Baseline, s", "Rate ÷ the baseline's", "Durable node, s", "Baseline, s", "Rate ÷ the baseline's"}}
	for _, res := range results {
		seconds := func(name string) string { return r.cell(res, name, "%.2f", res.samples[name].seconds) }
		megabytes := func(name string) string { return r.cell(res, name, "%.0f", res.samples[name].megabytes) }
		base := res.samples[weir].seconds
		peers = append(peers, []string{
			res.job.title, grouped(res.lines), fmt.Sprintf("%.0f", float64(res.size)/1e6), grouped(res.answer.rows), seconds(weir),
			r.cell(res, weir, "%.1f", float64(res.lines)/1e6/base), seconds(duckdb), seconds(flinkSQL),
			atLeast(res.samples[duckdb].seconds, base, aimOverDuckDB), atLeast(res.samples[flinkSQL].seconds, base, aimOverFlink),
		})
		own = append(own, []string{
			res.job.title, seconds(weir), seconds(twoCores), atLeast(base, res.samples[twoCores].seconds, aimTwoCores),
			seconds(durable), atLeast(base, res.samples[durable].seconds, aimDurable),
		})
		earlier = append(earlier, []string{
			res.job.title, seconds(weir), seconds(baseline), atLeast(res.samples[baseline].seconds, base, aimBaseline),
			seconds(durable), seconds(baselineNode), atLeast(res.samples[baselineNode].seconds, res.samples[durable].seconds, aimBaseline),
		})
		small, large := res.samples[weir].megabytes, res.samples[tenfold].megabytes
		memory = append(memory, []string{
			res.job.title, megabytes(weir), megabytes(tenfold), ratio(large, small, large <= small*mostGrowth), megabytes(durable), megabytes(duckdb),
		})
	}
	printTable(w, "Beside the peers, on one core", peers)
	if r.wants(twoCores) || r.wants(durable) {
		printTable(w, "On two cores, and on a durable node", own)
	}
	if r.baseline != "" {
		printTable(w, "Beside an earlier Weir, on one core", earlier)
	}
	if r.wants(tenfold) {
		printTable(w, "Peak memory", memory)
	}
	if len(r.faults) == 0 {
		fmt.Fprintln(w, "\nAll answers agree.")
	}
}

// setting names the machine and the systems.
func (r *race) setting() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	version := func(program string) string {
		text, _ := output(exec.Command(program, "--version"))
		return regexp.MustCompile(`\d+(\.\d+)*`).FindString(text)
	}
	text := fmt.Sprintf("%s, %d cores; %s", model, len(r.cores), runtime.Version())
	if r.duckdb != "" {
		text += "; DuckDB " + version(r.duckdb)
	}
	if r.flink != nil {
		text += fmt.Sprintf("; Flink %s on Java %s", r.flink.version, version(r.flink.java))
	}
	return text + "."
}

func (r *race) cell(res result, name, format string, value float64) string {
	switch s, ran := res.samples[name]; {
	case slices.Contains(r.missing, name):
		return "missing"
	case !ran:
		return "–"
	case s.seconds == 0:
		return "failed"
	}
	return fmt.Sprintf(format, value)
}

func atLeast(a, b, aim float64) string { return ratio(a, b, a >= b*aim) }

func ratio(a, b float64, met bool) string {
	switch {
	case a == 0 || b == 0:
		return "–"
	case met:
		return fmt.Sprintf("%.2f", a/b)
	}
	return fmt.Sprintf("%.2f (miss)", a/b)
}

func grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func printTable(w io.Writer, title string, rows [][]string) {
	fmt.Fprintf(w, "\n### %s\n\n", title)
	for i, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(w, "|---|%s\n", strings.Repeat("--:|", len(row)-1))
		}
	}
}
