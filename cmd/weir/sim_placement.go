package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/testbed/sim/placement"
)

// maxSimulatedQueries keeps a slip of the finger from filling the memory.
const maxSimulatedQueries = 1_000_000

// placementFlags are shared by the placement and migration experiments.
type placementFlags struct {
	Seed uint64 `default:"1" help:"Decides the topology, the queries and every other random choice."`
	reportFlags
	Latency []string `placeholder:"FILE" sep:"none" help:"Measured matrices, in time order, in place of the generated topology."`
	More    []string `arg:"" optional:"" name:"file" help:"The matrices after the first, so that --latency takes a shell pattern."`
}

type simPlacementCommand struct {
	placementFlags
	Queries int `default:"1000" help:"How many queries to place."`
}

func (simPlacementCommand) Help() string {
	return `Examples:

  weir sim placement --plot figures
  weir sim placement --latency rtt.csv --json`
}

func (c simPlacementCommand) Run(ctx context.Context, out console) error {
	options, err := c.options(c.Queries)
	if err != nil {
		return inputError{err}
	}
	return c.run(out, func() (report, error) { return placement.Compare(ctx, options) })
}

type simMigrationCommand struct {
	placementFlags
	Pairs int `default:"24" help:"How many pairs of queries to run."`
}

func (simMigrationCommand) Help() string {
	return `Examples:

  weir sim migration --plot figures
  weir sim migration --pairs 300 --latency slices/*.csv.gz`
}

func (c simMigrationCommand) Run(ctx context.Context, out console) error {
	options, err := c.options(c.Pairs)
	if err != nil {
		return inputError{err}
	}
	return c.run(out, func() (report, error) { return placement.Migrate(ctx, options) })
}

func (f placementFlags) options(queries int) (placement.Options, error) {
	options := placement.Options{Seed: f.Seed, Queries: queries}
	if queries < 1 || queries > maxSimulatedQueries {
		return options, fmt.Errorf("cannot simulate %d queries; choose from 1 to %d", queries, maxSimulatedQueries)
	}
	if len(f.More) > 0 && len(f.Latency) != 1 {
		return options, errors.New("list the matrices in time order after one --latency, or give each its own")
	}
	for _, path := range append(f.Latency, f.More...) {
		matrix, err := latency.Read(path)
		if err != nil {
			return options, err
		}
		options.Matrices = append(options.Matrices, matrix)
	}
	return options, nil
}
