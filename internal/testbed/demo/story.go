package demo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
	"github.com/weirstream/weir/internal/wake"
)

// The queries of queries.sql.
const (
	mergingQuery = "traffic"
	heavyQuery   = "products"
	lightQuery   = "clicks"
)

const (
	warmLength  = 3 * time.Second
	calmLength  = 12 * time.Second
	swellLength = 5 * time.Second
	floodLength = 25 * time.Second
	// movePatience is how long the story waits for a move. The nodes watch a gain for a while before they act.
	movePatience = 40 * time.Second
	// restLength lets a viewer see one thing before the next.
	restLength = 8 * time.Second
	lookEvery  = 500 * time.Millisecond
	slowRTT    = 800 * time.Millisecond
)

// Play applies the queries, and tells the story over and over, until ctx ends or a log cannot be written. What it says of the nodes comes from
// their status.
func (d *Demo) Play(ctx context.Context, say func(text string)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.serving, func() { cancel(context.Cause(d.serving)) })()
	s := story{d, func(format string, args ...any) {
		if ctx.Err() == nil {
			say(fmt.Sprintf(format, args...))
		}
	}}
	s.say("%d nodes start, and measure the round trips between them.", len(d.overlay.Nodes))
	if err := d.declare(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		s.calm(ctx)
		mend := s.slowLink(ctx, movePatience)
		sleep(ctx, restLength)
		s.flood(ctx)
		mend()
		sleep(ctx, floodLength)
	}
	return context.Cause(ctx)
}

type story struct {
	*Demo
	say func(format string, args ...any)
}

func (s story) calm(ctx context.Context) {
	s.say("All is calm. %d sites write web logs, and the results go to %s.", len(s.sites), s.overlay.Nodes[0].Name)
	sleep(ctx, calmLength/2)
	q := s.query(mergingQuery)
	for _, t := range q.Tasks {
		if t.Free {
			s.say("%s runs %s on %s.", q.Name, t.ID, t.Node)
		}
	}
	sleep(ctx, calmLength/2)
}

// slowLink slows a link that a free task depends on, and waits for a move. It returns what undoes the damage.
func (s story) slowLink(ctx context.Context, patience time.Duration) (mend func()) {
	before, began := s.query(mergingQuery), time.Now()
	pair, found := linkToSlow(before)
	if !found {
		return func() {}
	}
	usual, _ := s.overlay.Matrix.RTT(pair[0], pair[1])
	s.say("The round trip between %s and %s goes from %d ms to %d ms.", pair[0], pair[1], usual.Milliseconds(), slowRTT.Milliseconds())
	s.Cluster.Net.Apply(emulate.Event{Between: pair, RTT: new(slowRTT)})
	for moved := false; !moved && sleep(ctx, lookEvery); {
		for _, move := range s.query(mergingQuery).Moves {
			if move.At.After(began) {
				moved = true
				s.say("%s moved %s from %s to %s: %s.", mergingQuery, move.Task, move.From, move.To, move.Reason)
			}
		}
		if !moved && time.Since(began) > patience {
			s.say("No task has moved.")
			break
		}
	}
	return func() {
		s.Cluster.Net.Apply(emulate.Event{Between: pair, RTT: &usual})
		s.say("The link is mended. The story starts again shortly.")
	}
}

// linkToSlow returns the longest link into or out of a free task. It avoids the shop's, which the flood needs.
func linkToSlow(q status.Query) (pair [2]string, found bool) {
	longest := -1.0
	for _, to := range q.Tasks {
		for _, from := range q.Tasks {
			ends := [2]string{from.Node, to.Node}
			if slices.Contains(to.Inputs, from.ID) && ends[0] != ends[1] && !slices.Contains(ends[:], shop) && from.RTTMS > longest {
				pair, longest, found = ends, from.RTTMS, true
			}
		}
	}
	return pair, found
}

func (s story) flood(ctx context.Context) {
	before := s.Cluster.Status()
	s.say("A sale floods %s with %d requests a second, more than its uplink budget can carry.", shop, floodRate)
	s.swell(ctx)
	sleep(ctx, floodLength-swellLength)
	s.sites[shop].rate.Store(shopRate)
	s.say("The flood is over.")
	for _, name := range []string{heavyQuery, lightQuery} {
		was, _ := before.Query(name)
		q := s.query(name)
		s.say("%s, of weight %g, shed %d of %d rows, and is %d ms behind.", name, q.Weight, q.Rows.Shed-was.Rows.Shed, q.Rows.Read-was.Rows.Read, q.LagMS)
	}
}

// swell raises the shop's traffic to the flood's, as a crowd arrives.
func (d *Demo) swell(ctx context.Context) {
	const steps = int64(swellLength / writeEvery)
	for step := int64(1); step <= steps && sleep(ctx, writeEvery); step++ {
		d.sites[shop].rate.Store(shopRate + (floodRate-shopRate)*step/steps)
	}
}

// query returns the zero value for one that a visitor has removed.
func (d *Demo) query(name string) status.Query {
	document := d.Cluster.Status()
	q, _ := document.Query(name)
	return q
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, length time.Duration) bool { return wake.Wait(ctx, nil, length) }
