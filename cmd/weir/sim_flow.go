package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirstream/weir/internal/optimise/flow/solve"
	simflow "github.com/weirstream/weir/internal/testbed/sim/flow"
)

type simFlowCommand struct {
	Seed   uint64        `default:"1" help:"Chooses the networks."`
	Seeds  int           `default:"30" help:"Networks for each figure."`
	Parts  []string      `default:"paper,depth" enum:"paper,depth,changes,loss,families" help:"What to run: any of paper, depth, changes, loss and families."`
	Depths []int         `default:"1,2,4,8,16" help:"Layers between source and sink, for the depth sweep."`
	Delays int           `default:"50000" help:"The time allowed in the depth sweep, in message delays."`
	Tuning baselineFlags `embed:""`
	reportFlags
}

func (simFlowCommand) Help() string {
	return `Compares the three algorithms of 'weir solve' on generated networks of 40 nodes and 3 streams.

Examples:

	weir sim flow --plot charts
	weir sim flow --parts changes,loss,families --seeds 10`
}

func (c simFlowCommand) Run(ctx context.Context, out console) error {
	options, err := c.Tuning.options(solve.Auto)
	if err != nil {
		return err
	}
	if c.Seeds < 1 || c.Seeds > 1000 {
		return inputError{fmt.Errorf("--seeds is %d; it must be from 1 to 1000", c.Seeds)}
	}
	if c.Delays < 1 {
		return inputError{fmt.Errorf("--delays is %d; it must be at least 1", c.Delays)}
	}
	if len(c.Depths) == 0 {
		return inputError{errors.New("--depths is empty; list some, such as 2,8")}
	}
	for _, layers := range c.Depths {
		if layers < 1 || layers > 1000 {
			return inputError{fmt.Errorf("--depths has %d; each must be from 1 to 1000", layers)}
		}
	}
	if len(c.Parts) == 0 {
		return inputError{errors.New("--parts is empty; list some, such as paper,depth")}
	}
	return c.run(out, func() (report, error) {
		return simflow.Run(ctx, simflow.Settings{
			Seed: c.Seed, Seeds: c.Seeds, Parts: c.Parts, Depths: c.Depths, Delays: c.Delays,
			Gradient: options.Gradient, Buffer: options.Buffer, Rounds: simflow.FullRounds(),
		})
	})
}
