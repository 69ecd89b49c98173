package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/testbed/cluster"
)

type nodesBenchmark struct {
	Count int    `default:"100" help:"How many nodes."`
	Seed  uint64 `default:"1" help:"Seed for the network and the data."`
}

func (b nodesBenchmark) Run(ctx context.Context, dir folder) error {
	random := rand.New(rand.NewPCG(b.Seed, 0))
	w := newWorkload(dir, newOverlay(b.Count, scatter(random, b.Count)), random, time.Minute)
	w.rate = 1e9
	if err := w.add("everywhere", random.Perm(b.Count), ""); err != nil {
		return err
	}
	began := time.Now()
	var started, took time.Duration
	document, err := w.run(ctx, b.Seed, func(ctx context.Context, _ *cluster.Cluster) error {
		started = time.Since(began)
		<-ctx.Done()
		took = time.Since(began)
		return nil
	})
	if err != nil {
		return err
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	q, merges := document.Queries[0], 0
	for _, t := range q.Tasks {
		if t.Free {
			merges++
		}
	}
	fmt.Printf("%d nodes started in %.1f s, and gave the exact answer over %d rows after %.1f s, with %d merges.\n",
		b.Count, started.Seconds(), q.Rows.Read, took.Seconds(), merges)
	fmt.Printf("%s of %s crossed the network. The process took %s from the system.\n",
		spec.FormatSize(float64(q.NetworkBytes)), spec.FormatSize(float64(q.ShippedBytes)), spec.FormatSize(float64(memory.Sys)))
	return nil
}
