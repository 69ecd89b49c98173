package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/testbed/cluster"
)

type latencyBenchmark struct {
	RTT  time.Duration `name:"rtt" default:"80ms" help:"The round trip between the two nodes."`
	Rate int           `default:"200" help:"Rows a second."`
	For  time.Duration `default:"20s" help:"How long to send."`
}

func (b latencyBenchmark) Run(ctx context.Context, dir folder) error {
	in, err := os.Create(dir.path("in.jsonl"))
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(dir.path("out.csv"))
	if err != nil {
		return err
	}
	defer out.Close()
	nodes, err := cluster.Start(cluster.Config{
		Overlay: newOverlay(2, func(int, int) float64 { return b.RTT.Seconds() * 1000 }), BaseDir: string(dir),
		Adjust: func(c *node.Config) { c.Throwaway = false },
	})
	if err != nil {
		return err
	}
	defer nodes.Close()
	_, err = nodes.Apply(ctx, apply.Script{Text: `
		CREATE SOURCE t (sent BIGINT) WITH (connector = 'file', path = 'in.jsonl', nodes = 'name=n1');
		CREATE SINK s WITH (connector = 'file', path = 'out.csv', node = 'n0');
		CREATE QUERY q INTO s AS SELECT sent FROM t`}, apply.Options{})
	if err != nil {
		return err
	}
	awaitRunning(ctx, nodes)
	rows := int(b.For.Seconds()) * b.Rate
	var delays []time.Duration
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		for i := 0; i < rows && sleep(ctx, time.Second/time.Duration(b.Rate)); i++ {
			if _, err := fmt.Fprintf(in, "{\"sent\":%d}\n", time.Now().UnixNano()); err != nil {
				return err
			}
		}
		return nil
	})
	both.Go(func() (err error) { delays, err = arrivals(ctx, out, rows); return err })
	if err := both.Wait(); err != nil {
		return err
	}
	slices.Sort(delays)
	beyond := func(share float64) float64 { return (delays[int(share*float64(rows-1))] - b.RTT/2).Seconds() * 1000 }
	fmt.Printf("%d rows; beyond the path's %v: median %.0f ms, 99th percentile %.0f ms, worst %.0f ms.\n", rows, b.RTT/2, beyond(0.5), beyond(0.99), beyond(1))
	return nil
}

// arrivals follows the sink's file, and returns how long each row took.
func arrivals(ctx context.Context, file io.Reader, rows int) (delays []time.Duration, err error) {
	lines, line := bufio.NewReader(file), ""
	for len(delays) < rows && ctx.Err() == nil {
		part, err := lines.ReadString('\n')
		if line += part; errors.Is(err, io.EOF) {
			sleep(ctx, time.Millisecond)
			continue
		} else if err != nil {
			return nil, err
		}
		if sent, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64); err == nil {
			delays = append(delays, time.Since(time.Unix(0, sent)))
		}
		line = ""
	}
	return delays, ctx.Err()
}
