package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/status"
)

type applyCommand struct {
	Script string `arg:"" help:"A script's file, a folder of .sql files, SQL in quotes, or - for standard input."`
	clientFlags
	Replace      bool `help:"Allow changes to what has been applied. They lose no row and no open window."`
	DiscardState bool `help:"Allow a change that loses a query's state, such as new keys for a session."`
	Prune        bool `help:"Remove every source, sink, view and query that is not declared."`
	DryRun       bool `help:"Show what would change and what would carry over, and change nothing."`
	Wait         bool `help:"Return once every site that can be reached runs the change."`
}

func (applyCommand) Help() string {
	return `Applying the same script again changes nothing, but for lookup tables whose files have changed.

Examples:
  weir apply errors.sql
  weir apply --replace --dry-run errors.sql
  weir apply --replace --prune --wait queries`
}

func (c applyCommand) Run(ctx context.Context, client api.Client, out console) error {
	script, err := c.read(out)
	if err != nil {
		return err
	}
	applied, err := client.Apply(ctx, script, apply.Options{Replace: c.Replace, DiscardState: c.DiscardState, Prune: c.Prune, DryRun: c.DryRun})
	if err != nil {
		return err
	}
	for _, warning := range applied.Warnings {
		fmt.Fprintln(out.stderr, "weir: warning: "+format.Visible(warning))
	}
	suffix := ""
	if c.DryRun {
		suffix = " (dry run)"
	}
	for _, change := range applied.Changes {
		fmt.Fprintf(out.stdout, "%s %s %s%s\n", change.Kind, format.Visible(change.Name), change.Action, suffix)
		for _, line := range append(change.Difference, change.Effect) {
			if c.DryRun && line != "" {
				fmt.Fprintf(out.stdout, "  %s\n", format.Visible(line))
			}
		}
	}
	if c.Wait && !c.DryRun {
		return awaitChanges(ctx, client, applied.Changes, out)
	}
	return nil
}

func (c applyCommand) read(out console) (script apply.Script, err error) {
	if info, err := os.Stat(c.Script); err != nil || !info.IsDir() {
		script, _, err = readScript(c.Script, out.stdin)
		return script, err
	}
	files, err := readFolder(c.Script)
	for _, file := range files {
		script.Files = append(script.Files, plan.File{Name: file.File, Text: file.Text})
	}
	return script, err
}

// awaitChanges returns once the queries run wherever they can be reached, and names the nodes that they still await.
func awaitChanges(ctx context.Context, client api.Client, changes []apply.Change, out console) error {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		document, err := client.Status(ctx)
		if err != nil {
			return err
		}
		var absent []string
		done := true
		for _, change := range changes {
			q, found := document.Query(change.Name)
			if q.State == status.Failed {
				return fmt.Errorf("query %s has failed: %s", format.Visible(q.Name), format.Visible(q.Error))
			}
			done = done && (!found || q.State != status.Starting)
			for _, n := range document.Nodes {
				if outdated := slices.Contains(q.Outdated, n.Name); outdated && n.State == "alive" {
					done = false
				} else if outdated {
					absent = append(absent, n.Name)
				}
			}
		}
		if done {
			for _, name := range slices.Compact(slices.Sorted(slices.Values(absent))) {
				fmt.Fprintf(out.stderr, "weir: %s cannot be reached, and takes the change when it returns\n", name)
			}
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type rmCommand struct {
	Names []string `arg:"" name:"name" help:"Sources, sinks or queries, removed in this order."`
	clientFlags
}

func (rmCommand) Help() string {
	return `A source or sink that a query uses cannot be removed.

Examples:
  weir rm errors errors_out`
}

func (c rmCommand) Run(ctx context.Context, client api.Client, out console) error {
	for _, name := range c.Names {
		removed, err := client.Remove(ctx, name)
		if err != nil {
			return err
		}
		if removed {
			fmt.Fprintf(out.stdout, "%s removed\n", format.Visible(name))
		} else {
			fmt.Fprintf(out.stderr, "weir: there is no %s to remove; weir ls lists what there is\n", format.Visible(name))
		}
	}
	return nil
}

type lsCommand struct {
	clientFlags
	JSON bool `name:"json" help:"Print JSON."`
}

func (lsCommand) Help() string {
	return `Examples:
  weir ls --data /var/lib/weir`
}

func (c lsCommand) Run(ctx context.Context, client api.Client, out console) error {
	listed, err := client.List(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return printIndented(out.stdout, listed)
	}
	t := table{{"KIND", "NAME", "WHERE", "DETAIL"}}
	for _, item := range listed {
		t = append(t, []string{item.Kind, item.Name, item.Where, item.Detail})
	}
	t.print(out.stdout)
	return nil
}
