// Package connector has what the connectors share: the files that a node may touch, credentials, and the contracts of
// feeds and sinks. Each outside system has a package below this one, and package connectors lists them. Package reader
// turns inputs into rows.
package connector

import (
	"cmp"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/store"
)

// Host is what a node lends to its connectors.
type Host struct {
	Node string
	// Labels, if not nil, returns the node's.
	Labels func() map[string]string
	Files  *Files
	// Secret returns a secret by a name that the node allows.
	Secret func(name string) (string, error)
	// Stdin and Stdout are nil on a node that runs as a service.
	Stdin  io.Reader
	Stdout io.Writer
	// Store holds the inboxes of push connectors, each of at most Spool bytes.
	Store *store.Store
	Spool int64
	Log   *slog.Logger
	// Patience is how long a peer may take to answer. Zero stands for 30 seconds.
	Patience time.Duration
	// Sources and Sinks are those that a Go program has registered.
	Sources map[string]extension.Source
	Sinks   map[string]extension.Sink
	// Measure returns a source of the node's own measurements.
	Measure func(what string, every time.Duration) extension.Source
	// Kept has what sinks that have just closed leave to the next, under keys of their connectors' own types.
	Kept sync.Map
}

// Expand puts the node's name in place of {node}.
func (h *Host) Expand(text string) string { return strings.ReplaceAll(text, spec.EachNode, h.Node) }

// Timeout returns Patience, or its default.
func (h *Host) Timeout() time.Duration { return cmp.Or(h.Patience, Patience) }

// Logger returns Log, or a logger that discards.
func (h *Host) Logger() *slog.Logger {
	if h.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return h.Log
}
