package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

type migrationBenchmark struct {
	Matrices []string      `arg:"" help:"Latency matrices over the same nodes, in time order."`
	Nodes    int           `default:"30" help:"How many of their nodes to run."`
	Pairs    int           `default:"16" help:"How many pairs of queries."`
	Slice    time.Duration `default:"40s" help:"How long each matrix holds."`
	Seed     uint64        `default:"1" help:"Seed for the choice of nodes and queries."`
}

// replay is the network as it changes. A pair that a matrix did not measure keeps its last round trip.
type replay struct {
	sites []string
	rtt   map[[2]string]time.Duration
}

func (r *replay) advance(matrix *latency.Matrix) (events []emulate.Event) {
	for a := range r.sites {
		for b := range a {
			if rtt, measured := matrix.RTT(r.sites[a], r.sites[b]); measured {
				r.rtt[[2]string{nodeName(a), nodeName(b)}], r.rtt[[2]string{nodeName(b), nodeName(a)}] = rtt, rtt
				event := link(a, b, rtt.Seconds()*1000)
				event.State = emulate.Up
				events = append(events, event)
			}
		}
	}
	return events
}

func (b migrationBenchmark) Run(ctx context.Context, dir folder) error {
	var matrices []*latency.Matrix
	for _, path := range b.Matrices {
		matrix, err := latency.Read(path)
		if err != nil {
			return err
		}
		matrices = append(matrices, matrix)
	}
	random := rand.New(rand.NewPCG(b.Seed, 0))
	network := replay{sites: slices.Clone(matrices[0].Names()), rtt: map[[2]string]time.Duration{}}
	if len(network.sites) < b.Nodes {
		return errors.New("the matrices have too few nodes")
	}
	random.Shuffle(len(network.sites), func(i, j int) { network.sites[i], network.sites[j] = network.sites[j], network.sites[i] })
	network.sites = network.sites[:b.Nodes]
	overlay := newOverlay(b.Nodes, func(int, int) float64 { return 0 })
	for i := range overlay.Links {
		overlay.Links[i].State = emulate.Down
	}
	overlay.Links = append(overlay.Links, network.advance(matrices[0])...)

	w := newWorkload(dir, overlay, random, time.Duration(len(matrices)+1)*b.Slice) // the first slice is for starting
	for i := range b.Pairs {
		if err := w.add(fmt.Sprint("q", i), random.Perm(b.Nodes)[:4], "_free", "_fixed"); err != nil {
			return err
		}
	}
	used := usage{totals: map[string]float64{}, sent: map[string]int64{}}
	document, err := w.run(ctx, b.Seed, func(ctx context.Context, nodes *cluster.Cluster) error {
		// Both twins first settle on the first matrix, so that the fixed one starts from a good place.
		awaitRunning(ctx, nodes)
		sleep(ctx, b.Slice*3/4)
		if err := pinTwins(ctx, nodes); err != nil {
			return err
		}
		used.add(nodes.Status(), nil)
		for _, matrix := range matrices[1:] {
			for _, event := range network.advance(matrix) {
				nodes.Net.Apply(event)
			}
			for end := time.Now().Add(b.Slice); time.Now().Before(end) && sleep(ctx, time.Second); {
				used.add(nodes.Status(), network.rtt)
			}
		}
		return nil
	})
	if err == nil {
		used.print(document, b.Pairs)
	}
	return err
}

func pinTwins(ctx context.Context, nodes *cluster.Cluster) error {
	var pins errgroup.Group
	for _, q := range nodes.Status().Queries {
		for _, t := range q.Tasks {
			if t.Free && strings.HasSuffix(q.Name, "_fixed") {
				pins.Go(func() error {
					return nodes.First().Move(ctx, node.MoveRequest{Query: q.Name, Task: t.ID, Node: t.Node})
				})
			}
		}
	}
	return pins.Wait()
}

// usage adds up, for each query, the bytes that its tasks sent times the true round trip at the time. Replay after a
// move is included.
type usage struct {
	totals map[string]float64
	sent   map[string]int64
}

func (u usage) add(document status.Document, rtt map[[2]string]time.Duration) {
	for _, q := range document.Queries {
		for _, consumer := range q.Tasks {
			for _, t := range q.Tasks {
				if !slices.Contains(consumer.Inputs, t.ID) {
					continue
				}
				sent := t.Bytes
				if before := u.sent[q.Name+t.ID]; before <= sent { // a rebuilt task counts from zero
					sent -= before
				}
				u.sent[q.Name+t.ID] = t.Bytes
				u.totals[q.Name] += float64(sent) * rtt[[2]string{t.Node, consumer.Node}].Seconds()
			}
		}
	}
}

func (u usage) print(document status.Document, pairs int) {
	var free, fixed float64
	better, worse, moves := 0, 0, 0
	for i := range pairs {
		name := fmt.Sprint("q", i)
		mine, twins := u.totals[name+"_free"], u.totals[name+"_fixed"]
		q, _ := document.Query(name + "_free")
		free, fixed, moves = free+mine, fixed+twins, moves+len(q.Moves)
		if mine < 0.98*twins {
			better++
		} else if mine > 1.02*twins {
			worse++
		}
	}
	fmt.Printf("Migrating queries used %.1f%% less than their twins, with %d moves. Of %d, %d did better and %d worse by over 2%%. Every answer is exact.\n",
		100*(1-free/fixed), moves, pairs, better, worse)
}
