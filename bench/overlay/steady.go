package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/internal/testbed/cluster"
)

type steadyBenchmark struct {
	Nodes   int           `default:"12" help:"How many nodes."`
	Queries int           `default:"20" help:"How many queries."`
	Settle  time.Duration `default:"1m" help:"How long they may take to settle."`
	For     time.Duration `default:"5m" help:"How long to watch after that."`
	Seed    uint64        `default:"1" help:"Seed for the network and the queries."`
}

func (b steadyBenchmark) Run(ctx context.Context, dir folder) error {
	random := rand.New(rand.NewPCG(b.Seed, 0))
	overlay := newOverlay(b.Nodes, scatter(random, b.Nodes))
	for i := range overlay.Links {
		// Each direction gains up to this much, so a round trip varies by 10% either side of its mean.
		overlay.Links[i].Jitter = new(*overlay.Links[i].RTT / 9)
	}
	w := newWorkload(dir, overlay, random, b.Settle+b.For)
	for i := range b.Queries {
		if err := w.add(fmt.Sprint("q", i), random.Perm(b.Nodes)[:4], ""); err != nil {
			return err
		}
	}
	var settled time.Time
	document, err := w.run(ctx, b.Seed, func(context.Context, *cluster.Cluster) error {
		settled = time.Now().Add(b.Settle)
		return nil
	})
	if err != nil {
		return err
	}
	early, late := 0, 0
	for _, q := range document.Queries {
		for _, move := range q.Moves {
			if move.At.Before(settled) {
				early++
			} else {
				late++
				fmt.Printf("%s: %+v\n", q.Name, move)
			}
		}
	}
	fmt.Printf("%d queries, all exact, made %d moves while settling and %d in the %v after.\n", b.Queries, early, late, b.For)
	return nil
}
