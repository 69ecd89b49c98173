package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/testbed/sim/placement"
)

type placeCommand struct {
	Latency   string `required:"" placeholder:"FILE" help:"Round trips in ms, as a square CSV, plain or gzipped."`
	Queries   string `required:"" placeholder:"FILE" help:"The queries, as JSON."`
	Algorithm string `default:"probed" enum:"probed,relaxation,optimal,producer,consumer,random" help:"One of ${enum}."`
	Seed      uint64 `default:"1" help:"Decides which round trips nodes sample, and every other random choice."`
	JSON      bool   `help:"Print JSON."`
}

func (placeCommand) Help() string {
	return `Examples:

  weir place --latency examples/placement/rtt.csv --queries examples/placement/queries.json
  weir place --latency rtt.csv --queries queries.json --algorithm optimal --json`
}

func (c placeCommand) Run(ctx context.Context, out console) error {
	matrix, err := latency.Read(c.Latency)
	if err != nil {
		return inputError{err}
	}
	data, err := os.ReadFile(c.Queries)
	if err != nil {
		return inputError{fmt.Errorf("read queries: %w", err)}
	}
	answers, err := placement.PlaceFile(ctx, matrix, c.Queries, data, place.Algorithm(c.Algorithm), c.Seed)
	if err != nil {
		return err
	}
	for _, q := range answers.Queries {
		if q.Usage == nil {
			fmt.Fprintf(out.stderr, "weir: query %q uses a pair of nodes that cannot talk, which %s does not notice; try --algorithm probed\n", q.Name, c.Algorithm)
		}
	}
	return printTableOrJSON(out.stdout, answers, c.JSON)
}

// tables is a result that prints itself with tabs between its cells.
type tables interface{ Print(io.Writer) }

func printTableOrJSON(w io.Writer, result tables, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(result)
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	result.Print(columns)
	return columns.Flush()
}
