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

// makePlotFolder runs before an experiment, so that a wrong --plot does not waste it.
func makePlotFolder(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("--plot needs a folder: %w", err)
	}
	return nil
}
