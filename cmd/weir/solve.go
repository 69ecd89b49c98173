package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

type solveCommand struct {
	File      string          `arg:"" help:"A network in JSON, or - for standard input."`
	Algorithm solve.Algorithm `default:"auto" enum:"auto,gradient,backpressure" help:"auto, gradient (the paper's) or backpressure (its baseline)."`
	Rounds    *int            `placeholder:"N" help:"The most rounds to run (default 5000; 40000 for backpressure)."`
	Gap       float64         `default:"0.001" help:"auto stops once it is proved within this share of the optimum."`
	Tuning    baselineFlags   `embed:""`
	JSON      bool            `help:"Print JSON, with the flow on every edge."`
}

// baselineFlags tune the paper's two algorithms.
type baselineFlags struct {
	Epsilon float64 `default:"0.2" help:"The weight of gradient's barrier."`
	Eta     float64 `default:"0.04" help:"The size of gradient's step."`
	Buffer  float64 `default:"1000" help:"The height of backpressure's queues, per unit of marginal utility."`
}

func (f baselineFlags) options(algorithm solve.Algorithm) (solve.Options, error) {
	names := []string{"epsilon", "eta", "buffer"}
	for i, value := range []float64{f.Epsilon, f.Eta, f.Buffer} {
		if !(value > 0) || math.IsInf(value, 1) {
			return solve.Options{}, inputError{fmt.Errorf("--%s is %v; it must be a finite number above 0", names[i], value)}
		}
	}
	return solve.Options{Algorithm: algorithm, Gradient: flow.Gradient{Epsilon: f.Epsilon, Eta: f.Eta}, Buffer: f.Buffer}, nil
}

func (solveCommand) Help() string {
	return `Decides how much of each stream to admit and how to route it, so that summed utility is greatest.

Examples:

	weir solve examples/flow/paper.json
	weir solve examples/flow/paper.json --algorithm gradient --eta 0.02 --json`
}

func (c solveCommand) Run(ctx context.Context, out console) error {
	options, err := c.Tuning.options(c.Algorithm)
	if err != nil {
		return err
	}
	rounds := 5000
	if c.Rounds != nil {
		rounds = *c.Rounds
	} else if c.Algorithm == solve.Backpressure {
		rounds = 40_000
	}
	if rounds < 1 {
		return inputError{fmt.Errorf("--rounds is %d; it must be at least 1", rounds)}
	}
	if !(c.Gap >= 0 && c.Gap < 1) {
		return inputError{fmt.Errorf("--gap is %v; it must be at least 0 and below 1", c.Gap)}
	}
	graph, err := c.read(out.stdin)
	if err != nil {
		return inputError{err}
	}
	return printTableOrJSON(out.stdout, solve.Solve(ctx, graph, options, rounds, c.Gap).Answer(graph), c.JSON)
}

func (c solveCommand) read(stdin io.Reader) (*network.Graph, error) {
	name, load := c.File, func() ([]byte, error) { return os.ReadFile(c.File) }
	if c.File == "-" {
		name, load = "standard input", func() ([]byte, error) { return io.ReadAll(stdin) }
	}
	data, err := load()
	if err != nil {
		return nil, err
	}
	return network.Parse(name, data)
}
