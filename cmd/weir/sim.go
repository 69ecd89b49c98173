package main

import (
	"fmt"
	"os"
)

// simCommand lists the papers' experiments.
type simCommand struct {
	Placement simPlacementCommand `cmd:"" help:"Compare the algorithms for placing operators."`
	Migration simMigrationCommand `cmd:"" help:"Compare queries that migrate with twins that stay."`
	Flow      simFlowCommand      `cmd:"" help:"Compare the algorithms for admission, routing and resource shares."`
}

func (simCommand) Help() string {
	return `Examples:
  weir sim placement
  weir sim flow --plot figures`
}

// reportFlags say how an experiment's result is given.
type reportFlags struct {
	JSON bool   `help:"Print JSON."`
	Plot string `placeholder:"DIR" help:"Draw the figures into this folder, as SVG."`
}

type report interface {
	tables
	Plot(dir string) error
}

// run makes the folder first, so that a wrong --plot does not waste the experiment.
func (f reportFlags) run(out console, experiment func() (report, error)) error {
	if f.Plot != "" {
		if err := os.MkdirAll(f.Plot, 0o755); err != nil {
			return inputError{fmt.Errorf("--plot needs a folder: %w", err)}
		}
	}
	result, err := experiment()
	if err != nil {
		return err
	}
	if err := printTableOrJSON(out.stdout, result, f.JSON); err != nil || f.Plot == "" {
		return err
	}
	return result.Plot(f.Plot)
}
