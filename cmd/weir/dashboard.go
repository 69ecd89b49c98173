package main

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/internal/api"
)

type dashboardCommand struct{ clientFlags }

func (dashboardCommand) Help() string {
	return `The link holds the node's API token: whoever has it can do all that the command line can.

Examples:
  weir dashboard
  weir dashboard --data /var/lib/weir`
}

func (c dashboardCommand) Run(ctx context.Context, client api.Client, out console) error {
	// A link to a node that is down, or with a wrong token, would fail later and say less.
	if _, err := client.Status(ctx); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out.stdout, client.Dashboard())
	return err
}
