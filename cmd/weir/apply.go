package main

import (
	"context"
	"fmt"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/engine/format"
)

type applyCommand struct {
	Script string `arg:"" help:"A script's file, SQL in quotes, or - for standard input."`
	clientFlags
	Replace bool `help:"Allow changes that restart a query. It keeps its read positions."`
	DryRun  bool `help:"Say what would happen, and change nothing."`
}

func (applyCommand) Help() string {
	return `Applying the same script again changes nothing, and nothing that a script leaves out is removed.

Examples:
  weir apply errors.sql
  weir apply --replace --dry-run errors.sql`
}

func (c applyCommand) Run(ctx context.Context, client api.Client, out console) error {
	script, _, err := readScript(c.Script, out.stdin)
	if err != nil {
		return err
	}
	applied, err := client.Apply(ctx, script, c.Replace, c.DryRun)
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
	}
	return nil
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
