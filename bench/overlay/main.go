// Command overlay measures real nodes on the emulated network: how many fit, how soon a row arrives, and how well tasks move.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
	"github.com/weirstream/weir/internal/wake"
)

type benchmarks struct {
	Nodes     nodesBenchmark     `cmd:"" help:"Answer one query over many nodes."`
	Latency   latencyBenchmark   `cmd:"" help:"Time rows from a followed file to a file sink, on syncing nodes."`
	Change    changeBenchmark    `cmd:"" help:"Time a change on its way to many sites, and the results meanwhile."`
	Steady    steadyBenchmark    `cmd:"" help:"Count the moves on a network that only jitters."`
	Migration migrationBenchmark `cmd:"" help:"Compare migrating queries with pinned twins while measured matrices are replayed."`
}

// folder is a scratch folder for a benchmark's files.
type folder string

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	command := kong.Parse(new(benchmarks), kong.BindTo(ctx, (*context.Context)(nil)))
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return command.Run(folder(dir))
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func nodeName(i int) string { return fmt.Sprintf("n%d", i) }

// newOverlay returns nodes with the given round trip, in milliseconds, between each pair.
func newOverlay(nodes int, rtt func(a, b int) float64) *emulate.Overlay {
	overlay := new(emulate.Overlay)
	for a := range nodes {
		overlay.Nodes = append(overlay.Nodes, emulate.Node{Name: nodeName(a), Labels: map[string]string{}})
		for b := range a {
			overlay.Links = append(overlay.Links, link(a, b, rtt(a, b)))
		}
	}
	return overlay
}

func link(a, b int, ms float64) emulate.Event {
	return emulate.Event{Between: [2]string{nodeName(a), nodeName(b)}, RTT: new(time.Duration(ms * float64(time.Millisecond)))}
}

// sleep reports whether it slept the whole time.
func sleep(ctx context.Context, d time.Duration) bool { return wake.Wait(ctx, nil, d) }

func awaitRunning(ctx context.Context, nodes *cluster.Cluster) {
	starting := func(q status.Query) bool { return q.State == status.Starting }
	for sleep(ctx, 100*time.Millisecond) {
		if queries := nodes.Status().Queries; len(queries) > 0 && !slices.ContainsFunc(queries, starting) {
			return
		}
	}
}
