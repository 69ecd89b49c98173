package apply

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
)

// moves reports whether the running query is to get another home. One that changes in other ways too hands over at a
// cut-over instead, if its home is there to reach that.
func (c change) moves() bool {
	old, record := c.old, c.record
	switch {
	case c.was == nil, old.Local(), record.Local(), old.Home == record.Home && old.HomeID == record.HomeID:
		return false
	case !slices.Contains(c.matching("", c.was.Options.Within), record.Home):
		return false
	case c.orphaned(old):
		return true
	case old.Producer != nil && record.Key == "" && c.alive(old.Home): // it must leave its producer
		return false
	case c.q.Sink == nil: // its home is only the node that applied it
		return false
	}
	return !c.alive(old.Home) || c.q.Continues(c.was)
}

// move gives the query its new home and sink, under a new term, and then makes any other change.
func (c change) move() error {
	from, to := c.old.Home, c.record.Home
	effect := fmt.Sprintf("it goes on at %s from where %s stops", to, from)
	if c.homeLost = c.orphaned(c.old) || !c.alive(from); c.homeLost {
		effect = fmt.Sprintf("it goes on at %s with all that %s had not written; the results of its last seconds there may be repeated", to, from)
	}
	if c.orphaned(c.old) && !c.options.Replace {
		return c.script.ErrorAt(c.q.Name, fmt.Sprintf("its home %s was revoked: add --replace to let it go on at %s", from, to))
	}
	moved := *c.old
	if c.handedOver() {
		moved.Previous = nil
	}
	if p := moved.Producer; p != nil && c.orphaned(p) {
		moved = *alone(moved, c.now)
	}
	c.old = moved.Moved(to, c.record.HomeID, 1, false).Diverted(to, c.q.Sink)
	c.old.Uses = c.record.Uses
	c.was, _ = plan.Load(c.old.Definition)
	if err := c.explain(c.put(&deploy.Definition{Name: c.q.Name, Query: c.old}, false), effect); err != nil {
		return err
	}
	if c.was != nil && c.was.Fingerprint() == c.q.Fingerprint() && c.was.Options == c.q.Options {
		return nil
	}
	// The two steps are one change, and only the second is stored.
	first := c.done[len(c.done)-1]
	c.done, c.writes = c.done[:len(c.done)-1], c.writes[:len(c.writes)-1]
	if err := c.plan(); err != nil {
		return err
	}
	last := &c.done[len(c.done)-1]
	last.Action, last.Difference, last.Effect = Replaced, append(first.Difference, last.Difference...), effect+"; "+last.Effect
	return nil
}
