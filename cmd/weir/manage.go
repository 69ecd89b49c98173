package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
)

type tokenCommand struct {
	clientFlags
	TTL   string   `name:"ttl" default:"1h" placeholder:"1h" help:"How long it can be used."`
	Host  bool     `help:"Let the joiner run tasks that read other sites' rows."`
	Admin bool     `help:"Let the joiner change and read queries, and make tokens."`
	Label []string `placeholder:"K=V" help:"A label that the joiner gets, and cannot override."`
}

func (tokenCommand) Help() string {
	return `Without --host or --admin it makes an edge node, which runs only its own sources and sinks.

Examples:
  weir token --ttl 24h --label role=shop
  weir token --host`
}

func (c tokenCommand) Run(ctx context.Context, client api.Client, out console) error {
	labels, err := parseLabels(c.Label)
	if err != nil {
		return err
	}
	token, err := client.JoinToken(ctx, api.TokenRequest{TTL: c.TTL, Host: c.Host, Admin: c.Admin, Labels: labels})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out.stdout, token)
	return err
}

type trustCommand struct {
	Node  string         `arg:"" help:"The node's name."`
	Trust identity.Trust `arg:"" enum:"host,edge" help:"host or edge."`
	clientFlags
}

func (trustCommand) Help() string {
	return `A host may be given any query's tasks, and so its rows. Tasks and shared work leave an edge node, but not its own sinks,
or what weir move pinned there.

Examples:
  weir trust fra host`
}

func (c trustCommand) Run(ctx context.Context, client api.Client, out console) error {
	if err := client.SetTrust(ctx, c.Node, c.Trust); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out.stderr, c.Node, map[identity.Trust]string{identity.Host: "is a host", identity.Edge: "is an edge node"}[c.Trust])
	return err
}

// nodeArgument is what the commands that act on a node take.
type nodeArgument struct {
	Node string `arg:"" help:"The node's name."`
	clientFlags
}

func (c nodeArgument) Run(ctx context.Context, parsed *kong.Context, client api.Client, out console) error {
	action := parsed.Selected().Name
	if err := client.ActOn(ctx, c.Node, action); err != nil {
		return err
	}
	outcomes := map[string]string{"revoke": "is revoked", "drain": "is drained", "uncordon": "may host free tasks again"}
	_, err := fmt.Fprintln(out.stderr, c.Node, outcomes[action])
	return err
}

type revokeCommand struct{ nodeArgument }

func (revokeCommand) Help() string {
	return `Rows that the node has not yet delivered are lost: weir retire loses none. It can come back only as a new node, with
an empty data folder.

Examples:
  weir revoke shop-17`
}

type drainCommand struct{ nodeArgument }

func (drainCommand) Help() string {
	return `Sources and sinks stay. The node takes no free task until weir uncordon.

Examples:
  weir drain fra`
}

type uncordonCommand struct{ nodeArgument }

func (uncordonCommand) Help() string {
	return `Examples:
  weir uncordon fra`
}

type moveCommand struct {
	Query string `arg:"" help:"A standing query's name."`
	Task  string `arg:"" help:"A task's id, as weir explain shows it."`
	Node  string `arg:"" optional:"" help:"Where to put it."`
	clientFlags
	Unpin bool `help:"Let the task move of its own accord again."`
}

func (moveCommand) Help() string {
	return `The task stays pinned until --unpin, or until its node is lost or drained. An edge node may be named, and then reads
the task's rows.

Examples:
  weir move errors merge-1 singapore
  weir move errors merge-1 --unpin`
}

func (c moveCommand) Run(ctx context.Context, client api.Client, out console) error {
	if c.Node == "" && !c.Unpin {
		return inputError{errors.New("name the node to move to, or pass --unpin")}
	}
	if err := client.Move(ctx, node.MoveRequest{Query: c.Query, Task: c.Task, Node: c.Node, Unpin: c.Unpin}); err != nil {
		return err
	}
	outcome := "is pinned on " + c.Node
	if c.Unpin {
		outcome = "is free to move"
	}
	_, err := fmt.Fprintf(out.stderr, "%s %s\n", c.Task, outcome)
	return err
}
