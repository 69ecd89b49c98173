//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// patience is how long one measurement may take, for each million rows.
const patience = 5 * time.Minute

// race holds the systems and their data.
type race struct {
	options      options
	cores        cores
	dir          string
	weir, duckdb string
	baseline     string
	flink        *flink
	// missing names the peers that were asked for and not found.
	missing               []string
	tenth, whole, tenfold dataset
	faults                []error
}

// result is what one job measured, by entrant. One that failed, or gave another answer, has a sample of zero.
type result struct {
	job         job
	lines, size int
	answer      answer
	samples     map[string]sample
}

// The entrants. All but the peers are Weir.
const (
	weir     = "weir"
	duckdb   = "duckdb"
	flinkSQL = "flink"
	twoCores = "cores"
	durable  = "node"
	tenfold  = "memory"
	// These two are an earlier release.
	baseline     = "baseline"
	baselineNode = "baseline's node"
)

func newRace(ctx context.Context, o options) (r *race, err error) {
	r = &race{options: o}
	if r.cores, err = allowedCores(); err != nil {
		return nil, err
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp(o.dir, "weir-peers-"); err != nil {
		return nil, err
	}
	sized := func(rows int) dataset { return dataset{filepath.Join(r.dir, fmt.Sprint(rows)), rows} }
	r.tenth, r.whole, r.tenfold = sized(o.rows/10), sized(o.rows), sized(o.rows*10)
	if o.weir == "" {
		r.weir = filepath.Join(r.dir, "weir")
		_, err = output(exec.CommandContext(ctx, "go", "build", "-o", r.weir, "./cmd/weir"))
	} else {
		r.weir, err = o.find(o.weir)
	}
	if err == nil && o.baseline != "" {
		r.baseline, err = o.find(o.baseline)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	r.findPeers()
	return r, nil
}

func (r *race) findPeers() {
	for _, peer := range r.options.peers {
		var err error
		if peer == duckdb {
			r.duckdb, err = r.options.find(r.options.duckdb)
		} else if r.flink, err = findFlink(r.options); err == nil {
			r.flink.dir, r.flink.cores = r.dir, r.cores
		}
		if err != nil {
			r.missing = append(r.missing, peer)
			log.Printf("%s is missing: %v\n%s", peer, err, installHint)
		}
	}
}

func (r *race) close() {
	if r.flink != nil {
		r.flink.stop()
	}
	_ = os.RemoveAll(r.dir)
}

func (r *race) wants(extra string) bool { return slices.Contains(r.options.extras, extra) }

type entrant struct {
	name string
	run  runner
}

func (r *race) entrants() []entrant {
	all := []entrant{{weir, weirRun(r.weir, r.cores.last(1))}}
	if r.duckdb != "" {
		all = append(all, entrant{duckdb, r.duckdbRun})
	}
	if r.wants(twoCores) && len(r.cores) > 1 {
		all = append(all, entrant{twoCores, weirRun(r.weir, r.cores.last(2))})
	}
	if r.wants(durable) {
		all = append(all, entrant{durable, r.weirNode(r.weir)})
	}
	if r.baseline != "" {
		all = append(all, entrant{baseline, weirRun(r.baseline, r.cores.last(1))})
	}
	if r.baseline != "" && r.wants(durable) {
		all = append(all, entrant{baselineNode, r.weirNode(r.baseline)})
	}
	return all
}

func (r *race) measure(ctx context.Context, j job) result {
	res := result{job: j, samples: map[string]sample{}}
	// attempt records a fault, and keeps the run going.
	attempt := func(name string, measure func(context.Context) (sample, error)) sample {
		ctx, cancel := context.WithTimeout(ctx, patience*time.Duration(1+r.options.rows/2e6))
		defer cancel()
		s, err := measure(ctx)
		if err != nil {
			s, r.faults = sample{}, append(r.faults, fmt.Errorf("%s, %s: %w", j.name, name, err))
			log.Printf("%s failed: %.200s", name, err)
		}
		res.samples[name] = s
		return s
	}
	var err error
	if res.lines, res.size, err = r.whole.prepare(ctx, j); err != nil {
		r.faults = append(r.faults, err)
		return res
	}
	// The entrants take turns, so that a change in the machine's speed falls on all of them.
	rounds := map[string][]sample{}
	for round := range r.options.runs {
		for _, e := range r.entrants() {
			if round == 0 || res.samples[e.name].seconds > 0 {
				rounds[e.name] = append(rounds[e.name], attempt(e.name, func(ctx context.Context) (sample, error) {
					return r.runOnce(ctx, e, &res, round == 0)
				}))
			}
		}
	}
	for name, samples := range rounds {
		if res.samples[name].seconds > 0 {
			slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.seconds, b.seconds) })
			res.samples[name] = samples[len(samples)/2]
		}
	}
	if r.flink != nil {
		attempt(flinkSQL, func(ctx context.Context) (sample, error) { return r.runFlink(ctx, &res) })
	}
	if r.wants(tenfold) && j.bounded {
		attempt(tenfold, func(ctx context.Context) (sample, error) {
			if _, _, err := r.tenfold.prepare(ctx, j); err != nil {
				return sample{}, err
			}
			return weirRun(r.weir, r.cores.last(1))(ctx, j, r.tenfold, os.DevNull)
		})
	}
	return res
}

func (r *race) runOnce(ctx context.Context, e entrant, res *result, check bool) (sample, error) {
	out := filepath.Join(r.whole.dir, "result.csv")
	defer os.Remove(out)
	s, err := e.run(ctx, res.job, r.whole, out)
	if err != nil || !check {
		return s, err
	}
	got, err := readAnswer(out)
	if err != nil {
		return s, err
	}
	if e.name == weir {
		res.answer = got
	}
	return s, res.check(got)
}

func (r *race) runFlink(ctx context.Context, res *result) (sample, error) {
	if _, _, err := r.tenth.prepare(ctx, res.job); err != nil {
		return sample{}, err
	}
	s, got, err := r.flink.warmTime(ctx, res.job, r.tenth, r.whole, r.options.flinkRuns)
	if err == nil {
		err = res.check(got)
	}
	if err == nil && s.seconds <= 0 {
		err = errors.New("the whole input took no longer than a tenth: use more rows")
	}
	return s, err
}

func (res *result) check(got answer) error {
	if got != res.answer {
		return fmt.Errorf("its %d rows are not the same as the %d of weir run", got.rows, res.answer.rows)
	}
	if got.rows == 0 {
		return errors.New("the answer is empty, which proves nothing: use more rows")
	}
	return nil
}
