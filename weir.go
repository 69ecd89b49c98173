// Package weir embeds Weir, a stream processor for data that is born in many places.
//
// [Run] runs a script to its end inside this process. [Start] starts a lasting node, which founds an overlay or joins
// one, beside nodes that run the weir command. Either takes [Extensions]: sources, sinks, aggregates and stateful
// operators, which Weir then places, moves and recovers like its own.
//
// A row is one JSON object, as weir run -o json prints it: timestamps are RFC 3339 in UTC, integers keep every digit,
// and NULL is null. Structs in this package may gain fields, so name the fields in their literals.
package weir

import (
	"context"
	"encoding/json"
	"iter"
	"log/slog"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// Run runs a script on one node that lasts for the loop, and yields the rows of its queries that have no sink. Like
// weir run, it reads files to their end, may touch any file that this process may, and opens no overlay port.
//
// The loop ends when the sources do, or with one error. Leaving it, or ending ctx, stops the script at once. Bad rows
// are reported to [slog.Default].
func Run(ctx context.Context, script string, extensions Extensions) iter.Seq2[json.RawMessage, error] {
	return stream(ctx, func(ctx context.Context, out outbox) error {
		set, err := extensions.set()
		if err != nil {
			return err
		}
		nodes, err := cluster.Start(cluster.Config{
			Overlay: emulate.Single("local"), BaseDir: ".", Extensions: set,
			Print: func(_ string, schema batch.Schema) func(*batch.Batch) error { return out.taker(schema) },
		})
		if err != nil {
			return err
		}
		defer nodes.Close()
		_, err = nodes.Run(ctx, apply.Script{Text: script}, cluster.RunOptions{Abandon: true, Note: func(text string) { slog.Warn(text) }})
		return err
	})
}
