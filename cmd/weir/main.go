// Command weir runs continuous SQL over data that is born at many sites.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/testbed/sim/placement"
)

const (
	exitFailed   = 1
	exitBadInput = 2
)

// commands lists what a user can type.
type commands struct {
	Run     runCommand     `cmd:"" group:"On this machine" help:"Run a script on one node, or on an emulated overlay."`
	Demo    demoCommand    `cmd:"" group:"On this machine" help:"Watch an emulated overlay deal with a slow link and a flood."`
	Test    testCommand    `cmd:"" group:"On this machine" help:"Run scripts on sample files, and compare their results."`
	Explain explainCommand `cmd:"" group:"On this machine" help:"Show a query's tasks, where they run and why, and what that saves."`

	Node      nodeCommand      `cmd:"" group:"Nodes" help:"Run one node until stopped."`
	Token     tokenCommand     `cmd:"" group:"Nodes" help:"Print a token with which nodes can join."`
	Trust     trustCommand     `cmd:"" group:"Nodes" help:"Make a node a host, or an edge node."`
	APIToken  apiTokenCommand  `cmd:"" name:"api-token" group:"Nodes" help:"Make, list and revoke limited API tokens."`
	Status    statusCommand    `cmd:"" group:"Nodes" help:"Show the nodes, queries and links."`
	Dashboard dashboardCommand `cmd:"" group:"Nodes" help:"Print the link to a node's dashboard."`
	Drain     drainCommand     `cmd:"" group:"Nodes" help:"Move every free task off a node, and keep them off."`
	Uncordon  uncordonCommand  `cmd:"" group:"Nodes" help:"Undo a drain."`
	Authority authorityCommand `cmd:"" group:"Nodes" help:"Make the recovery key, or use it after an admin node is stolen."`
	Retire    retireCommand    `cmd:"" group:"Nodes" help:"Have a node deliver all that it has, and leave."`
	Revoke    revokeCommand    `cmd:"" group:"Nodes" help:"Shut a node out at once, and for good."`
	Backup    backupCommand    `cmd:"" group:"Nodes" help:"Save the authority and the catalog, for weir node --restore."`

	Apply applyCommand `cmd:"" group:"Queries" help:"Declare a script's sources, sinks, views and queries."`
	Ls    lsCommand    `cmd:"" group:"Queries" help:"List the sources, sinks, views and queries."`
	Rm    rmCommand    `cmd:"" group:"Queries" help:"Remove a source, sink, view or query."`
	Query queryCommand `cmd:"" group:"Queries" help:"Run an ad-hoc query."`
	Tail  tailCommand  `cmd:"" group:"Queries" help:"Follow a standing query's results."`
	Move  moveCommand  `cmd:"" group:"Queries" help:"Move a task to a node, and pin it there."`

	Place placeCommand `cmd:"" group:"Optimisers" help:"Place the operators of queries, given the round trips between nodes."`
	Solve solveCommand `cmd:"" group:"Optimisers" help:"Find the best admission and routing for a network of streams."`
	Sim   simCommand   `cmd:"" group:"Optimisers" help:"Repeat a paper's experiment."`

	Version    versionCommand    `cmd:"" help:"Print the version."`
	Completion completionCommand `cmd:"" help:"Print a script that completes commands in bash, zsh or fish."`
	Complete   completeCommand   `cmd:"" hidden:""`
}

// console is a command's outside world. Results go to stdout, all else to stderr.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

// inputError is a wrong flag, script or input file, found before running.
type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first interrupt drains. Restoring the default handler lets a second one stop the wait.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr}))
}

// run carries out one command line and returns its exit code.
func run(ctx context.Context, args []string, out console) int {
	err := dispatch(ctx, args, out)
	if err == nil {
		return 0
	}
	fmt.Fprintf(out.stderr, "weir: %v\n", err)
	if isBadInput(err) {
		return exitBadInput
	}
	return exitFailed
}

func isBadInput(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusBadRequest {
		return true
	}
	return errors.As(err, new(inputError)) || errors.As(err, new(*node.InputError)) ||
		errors.As(err, new(*jsonfile.Error)) || errors.Is(err, placement.ErrUnsuitable)
}

func dispatch(ctx context.Context, args []string, out console) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	helped := false
	parser, err := kong.New(new(commands),
		kong.Name("weir"),
		kong.Description("Continuous SQL over data that is born at many sites."),
		kong.Writers(out.stdout, out.stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Exit(func(int) { helped = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(out),
	)
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	if helped {
		return nil
	}
	if err != nil {
		return inputError{fmt.Errorf("%w\nRun 'weir --help' to see the commands and flags", err)}
	}
	return command.Run()
}
