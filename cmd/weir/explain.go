package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/api"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
)

type explainCommand struct {
	Script string `arg:"" name:"script-or-query" help:"A script's file, SQL in quotes, or the name of a standing query."`
	overlayFlags
	clientFlags
	JSON bool `name:"json" help:"Print the queries' part of the status document."`
}

func (explainCommand) Help() string {
	return `A script is tried for up to 3 seconds with its results dropped, so the figures are measured.

Examples:
  weir explain --overlay examples/weblogs/overlay.yaml examples/weblogs/query.sql
  weir explain --data /var/lib/weir errors`
}

func (c explainCommand) Run(ctx context.Context, out console) error {
	document, err := c.measure(ctx, out)
	if err != nil {
		return err
	}
	if c.JSON {
		return printIndented(out.stdout, document.Queries)
	}
	for i, q := range document.Queries {
		if i > 0 {
			fmt.Fprintln(out.stdout)
		}
		printExplanation(out.stdout, q, document.ControlBytes())
		for _, advice := range hostAdvice(q, document.Nodes) {
			fmt.Fprintln(out.stdout, advice)
		}
	}
	return nil
}

func (c explainCommand) measure(ctx context.Context, out console) (status.Document, error) {
	if _, err := os.Stat(c.Script); err != nil && c.Overlay == "" && c.Script != "-" && !strings.ContainsAny(c.Script, " \t\n./") {
		return c.standing(ctx)
	}
	script, dir, err := readScript(c.Script, out.stdin)
	if err != nil {
		return status.Document{}, err
	}
	if c.Overlay == "" && c.given() {
		client, err := c.ProvideClient()
		if err != nil {
			return status.Document{}, err
		}
		return client.Explain(ctx, script)
	}
	config, err := c.config(out, dir)
	if err != nil {
		return status.Document{}, err
	}
	nodes, err := cluster.Start(config)
	if err != nil {
		return status.Document{}, err
	}
	defer nodes.Close()
	return nodes.Run(ctx, script, cluster.RunOptions{For: api.TrialLength, Discard: true})
}

func (c explainCommand) standing(ctx context.Context) (status.Document, error) {
	document, err := c.status(ctx)
	if err != nil {
		return status.Document{}, err
	}
	var names []string
	for _, q := range document.Queries {
		if names = append(names, q.Name); strings.EqualFold(q.Name, c.Script) {
			document.Queries = []status.Query{q}
			return document, nil
		}
	}
	return status.Document{}, inputError{fmt.Errorf("there is no query or script %s%s", c.Script, spec.Hint(c.Script, names))}
}

func printExplanation(w io.Writer, q status.Query, control int64) {
	fmt.Fprintf(w, "Query %s\n\n", format.Visible(q.Name))
	tasks, links := table{{"TASK", "NODE", "WHY"}}, table{{"LINK", "SENT", "RATE", "DELAY"}}
	for _, t := range q.Tasks {
		why := t.Reason
		if t.Pinned {
			why += " (pinned)"
		}
		tasks = append(tasks, []string{t.ID, t.Node, why})
		for _, consumer := range q.Tasks {
			if slices.Contains(consumer.Inputs, t.ID) {
				links = append(links, linkRow(t, consumer))
			}
		}
	}
	tasks.print(w)
	fmt.Fprintln(w)
	links.print(w)
	printSteps(w, q)
	fmt.Fprintf(w, "\n%s\n%s\n", describeSaving(q, control), describeAdmission(q))
	printStandbys(w, q)
	for _, move := range q.Moves {
		fmt.Fprintf(w, "%s moved from %s to %s: %s.\n", move.Task, move.From, move.To, move.Reason)
	}
}

func linkRow(from, to status.Task) []string {
	name := from.ID + " -> " + to.ID
	if from.Node == to.Node {
		return []string{name, "-", "-", "same node"}
	}
	return []string{name, spec.FormatSize(float64(from.Bytes)), spec.FormatSize(from.BytesPerSecond) + "/s", fmt.Sprintf("%.0f ms", from.RTTMS/2)}
}

// printSteps says what the tasks do, once for all that do the same.
func printSteps(w io.Writer, q status.Query) {
	for i, t := range q.Tasks {
		same := func(other status.Task) bool { return slices.Equal(other.Steps, t.Steps) }
		if len(t.Steps) == 0 || slices.IndexFunc(q.Tasks, same) < i {
			continue
		}
		title := t.ID
		if others := len(slices.DeleteFunc(slices.Clone(q.Tasks), func(other status.Task) bool { return !same(other) })) - 1; others > 0 {
			title = fmt.Sprintf("%s and %d more", t.ID, others)
		}
		fmt.Fprintf(w, "\n%s:\n", title)
		for _, step := range t.Steps {
			fmt.Fprintln(w, "  "+format.Visible(step))
		}
	}
}

// describeSaving gives the control traffic of all nodes apart, since every query has a part in it.
func describeSaving(q status.Query, control int64) string {
	sent, shipped := float64(q.NetworkBytes), float64(q.ShippedBytes)
	if shipped == 0 {
		return fmt.Sprintf("%s of data crossed the network; nothing was read away from the sink.", spec.FormatSize(sent))
	}
	verdict := fmt.Sprintf("%.1f%% saved", 100*(1-sent/shipped))
	if sent > shipped {
		verdict = "nothing saved"
	}
	return fmt.Sprintf("%s of data crossed the network, against %s to ship the input compressed: %s.\nThe nodes have also sent %s of control traffic.",
		spec.FormatSize(sent), spec.FormatSize(shipped), verdict, spec.FormatSize(float64(control)))
}

func describeAdmission(q status.Query) string {
	limit := "nothing is short"
	if q.Bottleneck != "" {
		limit = "the bottleneck is " + q.Bottleneck
	}
	return fmt.Sprintf("%.0f%% of its rows are admitted, and it is %s behind; %s.", 100*q.Admitted, time.Duration(q.LagMS)*time.Millisecond, limit)
}

func printStandbys(w io.Writer, q status.Query) {
	for _, standby := range q.Tasks {
		if standby.StandbyOf == "" {
			continue
		}
		rate := 0.0
		for _, t := range q.Tasks {
			if slices.Contains(standby.Inputs, t.ID) && t.Node != standby.Node {
				rate += t.BytesPerSecond / 2 // a source's output counts both copies
			}
		}
		fmt.Fprintf(w, "The standby on %s costs %s/s of traffic and %s of memory.\n",
			standby.Node, spec.FormatSize(rate), spec.FormatSize(float64(standby.StateBytes)))
	}
}

// printSummary is the few lines that follow a run on an overlay.
func printSummary(w io.Writer, q status.Query, control int64) {
	fmt.Fprintf(w, "\nQuery %s read %s and emitted %s.\n", format.Visible(q.Name), count(q.Rows.Read, "row"), grouped(q.Rows.Emitted))
	var sources []string
	rest := table{}
	for _, t := range q.Tasks {
		switch {
		case t.Kind == "source" && !slices.Contains(sources, t.Node):
			sources = append(sources, t.Node)
		case t.Free:
			rest = append(rest, []string{"  " + t.ID, t.Node + ": " + t.Reason})
		case t.Kind != "source":
			rest = append(rest, []string{"  " + t.ID, t.Node})
		}
	}
	const maxListed = 12
	if len(sources) > maxListed {
		sources = append(sources[:maxListed], fmt.Sprintf("and %d more", len(sources)-maxListed))
	}
	append(table{{"  sources", strings.Join(sources, ", ")}}, rest...).print(w)
	fmt.Fprintln(w, describeSaving(q, control))
}
