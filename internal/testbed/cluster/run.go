package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	// lookEvery is how often a run asks the homes whether they are done. It is short because it adds to every run.
	lookEvery = 4 * time.Millisecond
	// watchEvery is how often it takes the whole status.
	watchEvery = 250 * time.Millisecond
	// flushPatience is how long a run that was told to stop waits while nothing moves, as when a node is cut off.
	flushPatience = 10 * time.Second
)

// RunOptions says how a script is run.
type RunOptions struct {
	// For stops reading after that long, if it is not zero.
	For time.Duration
	// Discard drops the results instead of writing them to sinks.
	Discard bool
	// Inputs, if set, gives each source another input, and has all results printed.
	Inputs func(spec.Source) (spec.Source, error)
	// Abandon makes the end of ctx stop the run at once, with no flush.
	Abandon bool
	// Note takes warnings and descriptions of bad rows, each once. Watch sees the status a few times a second.
	Note  func(text string)
	Watch func(status.Document)
}

// Run applies a script, plays the overlay's events, and waits for every query to end. When ctx ends it stops reading,
// and flushes what is in flight. It returns the last status, also with an error unless the script was refused.
func (c *Cluster) Run(ctx context.Context, script apply.Script, options RunOptions) (status.Document, error) {
	applied, err := c.Apply(ctx, script, apply.Options{OneRun: true, Discard: options.Discard, Inputs: options.Inputs})
	if err != nil {
		return status.Document{}, err
	}
	r := &run{cluster: c, options: options, homes: len(c.First().Homes()), noted: map[string]bool{}}
	if r.homes == 0 {
		return status.Document{}, &node.InputError{Err: errors.New("the script has no query: end it with a SELECT or a CREATE QUERY")}
	}
	r.note(applied.Warnings...)
	playing, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var player sync.WaitGroup
	player.Go(func() {
		c.Net.Play(playing, func(event emulate.Event) {
			if err := c.applyToNode(event); err != nil {
				stop(err)
			}
		})
	})
	if options.For > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.For)
		defer cancel()
	}
	err = r.wait(playing, ctx.Done())
	stop(nil)
	player.Wait()
	return r.watch(), err
}

type run struct {
	cluster *Cluster
	options RunOptions
	// homes is how many sinks must finish.
	homes int
	noted map[string]bool
}

func (r *run) wait(ctx context.Context, interrupt <-chan struct{}) error {
	look, watch := time.NewTicker(lookEvery), time.NewTicker(watchEvery)
	defer look.Stop()
	defer watch.Stop()
	var moved int64
	var movedAt time.Time
	for began := time.Now(); ; {
		select {
		case <-interrupt:
			if r.options.Abandon {
				return context.Canceled
			}
			interrupt, movedAt = nil, time.Now()
			r.cluster.Finish()
		case now := <-look.C:
			if done, err := r.look(); done {
				return err
			}
			// A long run is not made longer by a later look, and an idle one should cost nothing.
			look.Reset(min(max(lookEvery, now.Sub(began)/100), watchEvery))
		case now := <-watch.C:
			document := r.watch()
			if total := movement(document); total != moved && !movedAt.IsZero() {
				moved, movedAt = total, now
			} else if !movedAt.IsZero() && now.Sub(movedAt) > flushPatience && stuck(document) {
				r.note("gave up flushing: what waits for nodes or sinks that cannot be reached was not emitted")
				return nil
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// look reports whether every query has ended. One that fails does not stop the others.
func (r *run) look() (done bool, err error) {
	ended := 0
	for _, n := range r.cluster.running() {
		for _, progress := range n.Progress() {
			r.note(progress.Notes...)
			if progress.Failure != "" {
				err = errors.Join(err, fmt.Errorf("query %s failed: %s", progress.Query, progress.Failure))
			}
			if progress.Finished || progress.Failure != "" {
				ended++
			}
		}
	}
	return ended >= r.homes, err
}

func (r *run) watch() status.Document {
	document := r.cluster.Status()
	for _, q := range document.Queries {
		r.note(q.Problems...)
	}
	if r.options.Watch != nil {
		r.options.Watch(document)
	}
	return document
}

// maxNoted bounds what is remembered of a run that lasts for days.
const maxNoted = 10_000

func (r *run) note(notes ...string) {
	for _, text := range notes {
		if !r.noted[text] && len(r.noted) < maxNoted && r.options.Note != nil {
			r.noted[text] = true
			r.options.Note(text)
		}
	}
}

func movement(document status.Document) (total int64) {
	for _, q := range document.Queries {
		total += q.Rows.Emitted + q.Rows.Read - q.Rows.Queued
	}
	return total
}

// stuck tells a flush that waits for something unreachable from one that is only slow.
func stuck(document status.Document) bool {
	return slices.ContainsFunc(document.Queries, func(q status.Query) bool {
		return q.State == status.Waiting || q.State == status.Starting || q.State == status.Running && (q.Coverage < 1 || q.Rows.Queued > 0)
	}) || slices.ContainsFunc(document.Nodes, func(n status.Node) bool { return n.State != "alive" })
}
