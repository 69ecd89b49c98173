package main

import (
	"context"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
)

type queryCommand struct {
	Script  string `arg:"" name:"sql" help:"A SELECT in quotes, after any CREATE SOURCE; or a script's file."`
	Since   string `placeholder:"TIME" help:"Read the past from this time, and end: a timestamp, or a duration ago such as 2h."`
	Until   string `placeholder:"TIME" help:"Read the past up to this time. With --since, the default is now."`
	Wait    string `placeholder:"DURATION" help:"Fail once a node that has input has been absent for this long (default 10s)."`
	Partial bool   `help:"After the wait, answer from the other nodes, and name the missing ones."`
	clientFlags
	outputFlag
}

func (queryCommand) Help() string {
	return `The query, and any source that it declares, end with the command.

Examples:
  weir query "SELECT _node, path FROM access WHERE status >= 500 LIMIT 10"
  weir query --since 2h --partial "SELECT _node, count(*) FROM access GROUP BY _node"`
}

func (c queryCommand) Run(ctx context.Context, client api.Client, out console) error {
	script, _, err := readScript(c.Script, out.stdin)
	if err != nil {
		return err
	}
	s := newScreen(out, c.outputFlag)
	counters, err := client.Query(ctx, node.Question{Script: script, Range: apply.Range{Since: c.Since, Until: c.Until}, Wait: c.Wait, Partial: c.Partial}, s)
	s.end(err == nil)
	if counters != nil {
		s.noteDropped("", *counters)
	}
	return unlessInterrupted(ctx, err)
}

type tailCommand struct {
	Query string `arg:"" help:"A standing query's name."`
	clientFlags
	outputFlag
	Recent uint `short:"n" default:"0" placeholder:"ROWS" help:"Start with up to this many of its latest rows; it keeps 50."`
}

func (tailCommand) Help() string {
	return `Examples:
  weir tail -n 10 errors`
}

func (c tailCommand) Run(ctx context.Context, client api.Client, out console) error {
	return unlessInterrupted(ctx, client.Tail(ctx, c.Query, int(c.Recent), newScreen(out, c.outputFlag)))
}

// unlessInterrupted makes Ctrl-C a clean way to end a command that would otherwise go on for ever.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the user ended it
	}
	return err
}
