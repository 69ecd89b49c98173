package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/testbed/cluster"
)

type nodesBenchmark struct {
	Count int    `default:"100" help:"How many nodes."`
	Seed  uint64 `default:"1" help:"Seed for the network and the data."`
}

func (b nodesBenchmark) Run(ctx context.Context, dir folder) error {
	random := rand.New(rand.NewPCG(b.Seed, 0))
	overlay := newOverlay(b.Count, scatter(random, b.Count))
	w, err := newWorkload(dir, overlay, random, "everywhere", random.Perm(b.Count), time.Minute)
	if err != nil {
		return err
	}
	began := time.Now()
	nodes, err := cluster.Start(cluster.Config{Overlay: overlay, BaseDir: string(dir), Seed: b.Seed})
	if err != nil {
		return err
	}
	defer nodes.Close()
	started := time.Since(began)
	document, err := nodes.Run(ctx, node.Script{Text: w.sql("totals", 1e9)}, cluster.RunOptions{})
	if err != nil {
		return err
	}
	took := time.Since(began)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	q, merges := document.Queries[0], 0
	for _, t := range q.Tasks {
		if t.Free {
			merges++
		}
	}
	if err := w.check(dir, "totals"); err != nil {
		return err
	}
	fmt.Printf("%d nodes started in %.1f s, and gave the exact answer over %d rows after %.1f s, with %d merges.\n",
		b.Count, started.Seconds(), q.Rows.Read, took.Seconds(), merges)
	fmt.Printf("%s of %s crossed the network. The process took %s from the system.\n",
		spec.FormatSize(float64(q.NetworkBytes)), spec.FormatSize(float64(q.ShippedBytes)), spec.FormatSize(float64(memory.Sys)))
	return nil
}
