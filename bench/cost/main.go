//go:build linux

// Command cost measures what a real node costs a small site: traffic, disk writes, CPU and memory.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/alecthomas/kong"
)

type benchmarks struct {
	Weir string `required:"" type:"existingfile" help:"The binary to measure."`

	Idle    idleBenchmark    `cmd:"" help:"A shop with no queries."`
	Shop    shopBenchmark    `cmd:"" help:"A shop with five windowed queries, whose sensors each report every 10 seconds."`
	Queries queriesBenchmark `cmd:"" help:"Many queries over one log, with the memory at intervals."`
	Past    pastBenchmark    `cmd:"" help:"The last ten minutes of a large log, as a share of the cost of all of it."`
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var flags benchmarks
	command := kong.Parse(&flags, kong.BindTo(ctx, (*context.Context)(nil)))
	s, err := startSite(ctx, flags.Weir)
	defer s.close()
	if err != nil {
		return err
	}
	return command.Run(s)
}

type idleBenchmark struct {
	For time.Duration `default:"2m" help:"How long to measure."`
}

func (b idleBenchmark) Run(ctx context.Context, s *site) error {
	return s.measure(ctx, b.For, b.For, time.Second, func(int) error { return nil })
}

type shopBenchmark struct {
	Sensors int           `default:"20" help:"How many sensors."`
	For     time.Duration `default:"5m" help:"How long to measure."`
}

func (b shopBenchmark) Run(ctx context.Context, s *site) error {
	err := s.apply(ctx,
		"SELECT window_start, k, max(v) AS v FROM TUMBLE(t, ts, INTERVAL '1 minute') GROUP BY window_start, k",
		"SELECT window_start, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1 minute') WHERE v > 7 GROUP BY window_start",
		"SELECT window_start, k, avg(v) AS v FROM TUMBLE(t, ts, INTERVAL '15 minutes') GROUP BY window_start, k",
		"SELECT window_start, avg(v) AS v FROM HOP(t, ts, INTERVAL '5 minutes', INTERVAL '1 hour') GROUP BY window_start",
		"SELECT _node, k, window_end FROM SESSION(t, ts, INTERVAL '5 minutes') GROUP BY _node, k, window_end")
	if err != nil {
		return err
	}
	// The sensors take turns, which costs more than reporting together.
	return s.measure(ctx, b.For, b.For, 10*time.Second/time.Duration(b.Sensors), func(turn int) error { return s.log(turn % b.Sensors) })
}

type queriesBenchmark struct {
	Queries int           `default:"200" help:"How many queries."`
	For     time.Duration `default:"30m" help:"How long to measure."`
}

func (b queriesBenchmark) Run(ctx context.Context, s *site) error {
	var selects []string
	for k := range b.Queries {
		selects = append(selects, fmt.Sprintf("SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 seconds') WHERE k = %d GROUP BY window_start", k))
	}
	if err := s.apply(ctx, selects...); err != nil {
		return err
	}
	return s.measure(ctx, b.For, b.For/6, 10*time.Millisecond, func(turn int) error { return s.log(turn % b.Queries) })
}
