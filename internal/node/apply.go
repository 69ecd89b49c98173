package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// Apply declares a script's sources, sinks, views and queries. It changes all of them or none.
func (n *Node) Apply(ctx context.Context, script apply.Script, options apply.Options) (apply.Result, error) {
	if err := n.requireAdmin(); err != nil {
		return apply.Result{}, err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	result, writes, err := apply.Plan(ctx, applyView{n}, n.definitions(), script, options)
	if err != nil {
		return apply.Result{}, &InputError{err}
	}
	if !options.DryRun {
		// They are stored even if nothing changes, in case the node that first read them is gone.
		if err = n.tables.Put(result.Tables); err == nil && len(writes) > 0 {
			err = n.catalog.Put(writes...)
		}
	}
	result.Tables = nil
	return result, err
}

// applyView is the overlay as a script is compiled against it.
type applyView struct{ *Node }

func (v applyView) Member(name string) (membership.Member, bool) { return v.members.Member(name) }

func (v applyView) Placer(ctx context.Context) (place.Placer, error) {
	return overlayView{node: v.Node}.Placer(ctx)
}

func (v applyView) DetectAt(ctx context.Context, node string, source spec.Source) (apply.Detection, error) {
	return call[apply.Detection](ctx, v.Node, node, detectCall, source)
}

// SinkFault gives none for a node that cannot be asked now, which reports its fault in the status instead.
func (v applyView) SinkFault(ctx context.Context, node string, sink spec.Sink) (fault string) {
	if m, _ := v.Member(node); m.State == membership.Alive {
		fault, _ = call[string](ctx, v.Node, node, sinkCall, sink)
	}
	return fault
}

func (v applyView) CheckTable(source spec.Source) error { return v.readers.CheckTable(source) }

func (v applyView) ReadTable(ctx context.Context, source spec.Source) (*batch.Batch, error) {
	return v.readers.ReadTable(ctx, source)
}

// Detect looks at a source's input on this node.
func (n *Node) Detect(ctx context.Context, source spec.Source) apply.Detection {
	found, err := n.readers.Detect(ctx, source)
	if err != nil {
		return apply.Detection{Fault: err.Error(), Missing: errors.Is(err, fs.ErrNotExist), Empty: format.FoundNoRow(err)}
	}
	return apply.Detection{Detection: found}
}

// sinkFault says why this node could never write a file sink, if it could not.
func (n *Node) sinkFault(sink spec.Sink) string {
	path := strings.ReplaceAll(sink.Options["path"], spec.EachNode, n.name)
	if path == "" || cmp.Or(sink.Options["connector"], "file") != "file" {
		return ""
	}
	info, err := n.config.Files.Stat(path)
	switch {
	case errors.Is(err, connector.ErrNotAllowed):
		return fmt.Sprintf("on %s: %v", n.name, err)
	case err == nil && info.IsDir():
		return path + " is a folder: name a file in it"
	}
	return ""
}
