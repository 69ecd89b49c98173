package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/wake"
)

type retireCommand struct {
	Node string `arg:"" help:"The node's name."`
	clientFlags
}

func (retireCommand) Help() string {
	return `The node stops reading, delivers all that it has, open windows included, and exits. It can come back only as a new
node, with an empty data folder. This cannot be undone: it goes on if the command is interrupted or a node restarts.

Examples:
  weir retire shop-17`
}

func (c retireCommand) Run(ctx context.Context, client api.Client, out console) error {
	if err := client.ActOn(ctx, c.Node, "retire"); err != nil {
		return err
	}
	var told []string
	// Each look asks every node for its report.
	for pause := 100 * time.Millisecond; ; pause = min(pause*5/4, 5*time.Second) {
		document, err := client.Status(ctx)
		if err != nil {
			return fmt.Errorf("%s is still being retired: run weir retire again to follow that (%w)", c.Node, err)
		}
		i := slices.IndexFunc(document.Nodes, func(n status.Node) bool { return n.Name == c.Node })
		if i < 0 || document.Nodes[i].Retirement == nil {
			return fmt.Errorf("%s was revoked or replaced meanwhile: weir status says whether rows were lost", c.Node)
		}
		retirement := document.Nodes[i].Retirement
		if retirement.Done {
			_, err := fmt.Fprintln(out.stderr, c.Node, "is retired")
			return err
		}
		for _, what := range retirement.WaitingFor {
			if !slices.Contains(told, what) {
				fmt.Fprintln(out.stderr, "waiting for", what)
			}
		}
		told = retirement.WaitingFor
		wake.Wait(ctx, nil, pause)
	}
}
