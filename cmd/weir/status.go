package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/status"
)

type statusCommand struct {
	clientFlags
	JSON  bool `name:"json" help:"Print the status document."`
	Check bool `help:"Exit with 1 unless the health of every query is ok."`
}

func (statusCommand) Help() string {
	return `Examples:
  weir status --data /var/lib/weir
  weir status --check > /dev/null || echo "a query needs attention"
  weir status --json | jq '.queries[].rows'`
}

func (c statusCommand) Run(ctx context.Context, out console) error {
	document, err := c.status(ctx)
	if err != nil {
		return err
	}
	if !c.JSON {
		printStatus(out, document)
	} else if err := printIndented(out.stdout, document); err != nil {
		return err
	}
	var unwell []string
	for _, q := range document.Queries {
		if c.Check && q.Health == "" {
			return fmt.Errorf("%s runs a release that does not report health: upgrade it", format.Visible(document.SeenFrom))
		}
		if q.Health != status.OK {
			unwell = append(unwell, format.Visible(q.Name))
		}
	}
	if c.Check && len(unwell) > 0 {
		return fmt.Errorf("not ok: %s", strings.Join(unwell, ", "))
	}
	return nil
}

func printStatus(out console, document status.Document) {
	nodeTable(document).print(out.stdout)
	if behind := document.Authority.NotHeard; len(behind) > 0 {
		fmt.Fprintf(out.stdout, "\nNot known to have heard that the authority was replaced: %s\n", format.Visible(strings.Join(behind, ", ")))
	} else if !document.Authority.RecoveryKey {
		fmt.Fprintln(out.stdout, "\nThe overlay has no recovery key: run weir authority recovery-key on an admin node.")
	}
	if made := document.Authority.LastBackup; !made.IsZero() {
		fmt.Fprintf(out.stdout, "\nLast backup: %s\n", made.Format(time.RFC3339))
	}
	for _, t := range []table{queryTable(document), linkTable(document)} {
		if len(t) > 1 {
			fmt.Fprintln(out.stdout)
			t.print(out.stdout)
		}
	}
	for _, q := range document.Queries {
		if remarks := remarksOn(q); len(remarks) > 0 {
			fmt.Fprintf(out.stdout, "\n%s:\n", format.Visible(q.Name))
			for _, remark := range remarks {
				fmt.Fprintln(out.stdout, "  "+format.Visible(remark))
			}
		}
	}
}

func nodeTable(document status.Document) table {
	t := table{{"NODE", "STATE", "TRUST", "VERSION", "LABELS", "BACKLOG", "DATA SENT", "CONTROL SENT", "NOTES"}}
	for _, n := range document.Nodes {
		var labels, notes []string
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, key+"="+n.Labels[key])
		}
		for note, holds := range map[string]bool{"outbound-only": n.OutboundOnly, "drained": n.Drained} {
			if holds {
				notes = append(notes, note)
			}
		}
		if slices.Sort(notes); n.State == "unreachable" && !n.LastContact.IsZero() {
			notes = append(notes, fmt.Sprintf("last heard %s ago", time.Since(n.LastContact).Round(time.Second)))
		}
		if n.Clone != nil {
			notes = append(notes, fmt.Sprintf("a clone (%s) was refused %s ago", n.Clone.From, max(0, document.AsOf.Sub(n.Clone.RefusedAt)).Round(time.Second)))
		}
		if r := n.Retirement; r != nil && r.Done {
			notes = append(notes, "retired")
		} else if r != nil {
			notes = append(notes, "retiring, and waiting for "+strings.Join(r.WaitingFor, "; "))
		}
		if n.Upgrade != "" {
			notes = append(notes, n.Upgrade)
		}
		t = append(t, []string{n.Name, n.State, n.Trust, n.Version, strings.Join(labels, ","), spec.FormatSize(float64(n.BacklogBytes)),
			spec.FormatSize(float64(n.DataBytes)), spec.FormatSize(float64(n.ControlBytes)), strings.Join(notes, ", ")})
	}
	return t
}

func queryTable(document status.Document) table {
	t := table{{"QUERY", "STATE", "HEALTH", "READ", "EMITTED", "QUEUED", "LAG", "ADMITTED", "FREE TASKS"}}
	for _, q := range document.Queries {
		var free []string
		for _, task := range q.Tasks {
			if task.Free {
				free = append(free, task.ID+" on "+task.Node)
			}
		}
		t = append(t, []string{q.Name, q.State, q.Health, grouped(q.Rows.Read), grouped(q.Rows.Emitted), grouped(q.Rows.Queued),
			(time.Duration(q.LagMS) * time.Millisecond).String(), fmt.Sprintf("%.0f%%", 100*q.Admitted), strings.Join(free, ", ")})
	}
	return t
}

func linkTable(document status.Document) table {
	t := table{{"FROM", "TO", "SENT", "ROUND TRIP"}}
	for _, l := range document.Links {
		t = append(t, []string{l.From, l.To, spec.FormatSize(float64(l.Bytes)), fmt.Sprintf("%.1f ms", l.RTTMS)})
	}
	return t
}

func remarksOn(q status.Query) []string {
	remarks := slices.Clone(q.Reasons)
	add := func(label, text string) {
		if text != "" && !slices.Contains(remarks, label+text) {
			remarks = append(remarks, label+text)
		}
	}
	add("waiting for ", strings.Join(q.WaitingFor, ", "))
	add("the latest change has not reached ", strings.Join(q.Outdated, ", "))
	if q.State != status.Changing {
		add("an earlier version has yet to finish at ", strings.Join(q.Draining, ", "))
	}
	if !q.CutOver.IsZero() {
		add("the new version takes over at ", q.CutOver.Format(time.RFC3339))
	}
	if !q.Since.IsZero() {
		add("reads from ", q.Since.Format(time.RFC3339))
	}
	add("limited by ", q.Bottleneck)
	add("rows: ", describeDropped(q.Rows))
	for _, t := range q.Tasks {
		if t.Kind == "source" && t.Rows != nil {
			add("rows at "+t.Node+": ", describeDropped(*t.Rows))
		}
	}
	for _, problem := range q.Problems {
		if !slices.ContainsFunc(q.Reasons, func(reason string) bool { return strings.HasSuffix(reason, ": "+problem) }) {
			add("", problem)
		}
	}
	return remarks
}

// table is rows of cells, printed in aligned columns.
type table [][]string

func (t table) print(w io.Writer) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		for _, cell := range row {
			fmt.Fprint(columns, format.Visible(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

func printIndented[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
