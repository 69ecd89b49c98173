//go:build linux

// Peers races Weir against DuckDB and Flink SQL on generated files, checks that their answers agree, and prints
// Markdown tables. Run it from the project's root; docs/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const installHint = `To install the peers:
  micromamba create -y -p /tmp/peers -c conda-forge duckdb-cli apache-flink openjdk=21
  go run ./bench/peers -prefix /tmp/peers`

type options struct {
	jobs, peers, extras   []string
	rows, runs, flinkRuns int
	dir, prefix           string
	weir, baseline        string
	duckdb, java, flink   string
}

func main() {
	log.SetFlags(0)
	o, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options, err error) {
	picks := func(name, usage string, into *[]string, all ...string) {
		*into = all
		flag.Func(name, usage+": some of "+strings.Join(all, ",")+" (default all)", func(list string) error {
			*into = strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
			for _, item := range *into {
				if !slices.Contains(all, item) {
					return fmt.Errorf("there is no %q", item)
				}
			}
			return nil
		})
	}
	picks("jobs", "the jobs to run", &o.jobs, jobNames()...)
	picks("peers", "whom to race, or '' for nobody", &o.peers, "duckdb", "flink")
	picks("extras", "what else to measure of Weir, or '' for nothing", &o.extras, "cores", "node", "memory")
	flag.IntVar(&o.rows, "rows", 1_000_000, "lines in each log, Nexmark events, and groups")
	flag.IntVar(&o.runs, "runs", 3, "runs of Weir and DuckDB, of which the median counts")
	flag.IntVar(&o.flinkRuns, "flink-runs", 2, "runs of Flink after its warm-up, of which the best counts")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "a `folder` on a real disk, with room for 6 kB a row; it is left as it was")
	flag.StringVar(&o.prefix, "prefix", os.Getenv("CONDA_PREFIX"), "a conda environment's `folder`, searched for peers before PATH")
	flag.StringVar(&o.weir, "weir", "", "Weir's `binary` (default: built from ./cmd/weir)")
	flag.StringVar(&o.baseline, "baseline", "", "the `binary` of an earlier Weir, to race as well")
	flag.StringVar(&o.duckdb, "duckdb", "duckdb", "DuckDB's `binary`")
	flag.StringVar(&o.java, "java", "java", "a JDK's `binary`, for Flink")
	flag.StringVar(&o.flink, "flink", os.Getenv("FLINK_HOME"), "Flink's `folder`, which has lib/ (default: found from -prefix or PATH)")
	flag.Usage = func() {
		log.Print("Usage: go run ./bench/peers [flags]")
		flag.PrintDefaults()
		log.Print(installHint)
	}
	flag.Parse()
	if o.rows < 1000 || o.runs < 1 || o.flinkRuns < 1 || len(o.jobs) == 0 || flag.NArg() > 0 {
		return o, errors.New("give only flags, with at least 1000 rows, one run and one job")
	}
	if _, err := os.Stat(nexmarkDir); err != nil {
		return o, fmt.Errorf("run this from the project's root: %w", err)
	}
	return o, nil
}

// find returns the whole path of a program, from the prefix or else from PATH.
func (o options) find(program string) (string, error) {
	path, err := exec.LookPath(filepath.Join(o.prefix, "bin", program))
	if err != nil || o.prefix == "" {
		if path, err = exec.LookPath(program); err != nil {
			return "", err
		}
	}
	return filepath.Abs(path)
}

func run(ctx context.Context, o options) error {
	began := time.Now()
	r, err := newRace(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	var results []result
	for _, j := range allJobs() {
		if slices.Contains(o.jobs, j.name) && ctx.Err() == nil {
			log.Printf("%4.0f s: %s", time.Since(began).Seconds(), j.name)
			results = append(results, r.measure(ctx, j))
		}
	}
	r.report(os.Stdout, results)
	log.Printf("%4.0f s: done", time.Since(began).Seconds())
	return errors.Join(append(r.faults, ctx.Err())...)
}
