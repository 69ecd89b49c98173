package main

import (
	"context"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/testbed/demo"
)

type demoCommand struct {
	HTTP string `name:"http" default:"127.0.0.1:0" placeholder:"ADDR" help:"Serve the dashboard here (default: a free port on loopback)."`
}

func (demoCommand) Help() string {
	return `Starts eight real nodes in this process, on an emulated network, and three queries over their made-up web logs.
A link slows down and a task moves; then one site is flooded, and the query with the most weight stays whole.
That takes about a minute, and repeats until you press Ctrl-C.

Examples:
  weir demo
  weir demo --http 127.0.0.1:8080`
}

func (c demoCommand) Run(ctx context.Context, out console) error {
	d, err := demo.Start()
	if err != nil {
		return err
	}
	defer d.Close()
	access, stop, err := serveCluster(d.Cluster, c.HTTP)
	if err != nil {
		return err
	}
	defer stop()
	fmt.Fprint(out.stderr, "Open the dashboard. Ctrl-C ends the demo.\n\n")
	fmt.Fprintln(out.stdout, access.Dashboard())
	fmt.Fprintf(out.stderr, "\nOr ask from another terminal:\n  export WEIR_SERVER=%s %s=%s\n  weir status\n\n", access.URL, tokenVariable, access.Token)
	began := time.Now()
	return unlessInterrupted(ctx, d.Play(ctx, func(text string) {
		seconds := int(time.Since(began).Seconds())
		fmt.Fprintf(out.stderr, "%d:%02d  %s\n", seconds/60, seconds%60, text)
	}))
}
