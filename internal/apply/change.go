package apply

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// change is a query that is applied again: the record and the plan of each version. was is nil if it cannot be planned.
type change struct {
	*application
	old, record *deploy.Query
	was, q      *plan.Query
	// homeLost is set if the old version has just been moved from a home that could not say how far it had come.
	homeLost bool
}

// plan leaves the query as it is, tunes it, or changes it in the first way that loses nothing.
func (c change) plan() error {
	if c.moves() {
		return c.move()
	}
	old, q := c.old, c.q
	switch {
	case c.orphaned(old):
		if !c.options.Replace {
			return c.script.ErrorAt(q.Name, fmt.Sprintf("its home %s was revoked: add --replace to start it again where its sources stopped", old.Home))
		}
		c.warnings = append(c.warnings, fmt.Sprintf("rows that %s had read, but not written on the revoked %s, are lost", q.Name, old.Home))
		return c.restart("its home " + old.Home + " was revoked")
	case c.was == nil:
		return c.restart("this release could not run its earlier version")
	// A query that shares its state cannot set a deadline of its own.
	case c.was.Fingerprint() == q.Fingerprint() && (old.Producer == nil || q.Options.MaxWait == 0):
		if c.was.Options == q.Options && slices.Equal(slices.Sorted(slices.Values(old.Uses)), slices.Sorted(slices.Values(c.record.Uses))) {
			if next := c.diverted(old); next != old {
				return c.explain(c.write(&deploy.Definition{Name: q.Name, Query: next}, Updated), "its earlier version leaves the sink that is failing")
			}
			return c.put(&deploy.Definition{Name: q.Name, Query: old}, true)
		}
		tuned := *old
		// The rest of the definition stays, as it has the rules by which the state was made.
		tuned.Definition.Options, tuned.Key = c.record.Definition.Options, c.record.Key
		tuned.Uses = c.record.Uses // it may come to the same plan through other views
		return c.write(&deploy.Definition{Name: q.Name, Query: &tuned}, Updated)
	case c.keepsState():
		return c.inPlace()
	case c.was.Kind == plan.Stateless, old.Producer != nil && c.record.Key == old.Key && !c.orphaned(old.Producer):
		return c.restart("")
	}
	// A cut-over needs the old version to run on.
	switch now := c.statusOf(old.Name); {
	case now.State == status.Finished:
		return c.restart("")
	case now.State == status.Failed, c.checkExtensions(c.was, old) != nil:
		return c.restart("its earlier version could not go on")
	case now.Health == status.Failing && c.options.DiscardState:
		return c.restart("it was replaced with --discard-state")
	}
	obstacle := c.checkCutOver()
	switch {
	case obstacle == nil:
		c.record.Overlaps, c.record.Place = true, "@"+c.record.ID
		return c.succeed("the old version emits the results up to a cut-over that no site has reached, and the new one those after it")
	case c.options.DiscardState:
		return c.restart("it was replaced with --discard-state")
	}
	return c.script.ErrorAt(q.Name, fmt.Sprintf("this change would lose its state, as %v: add --discard-state to drop it, or give the new query another name", obstacle))
}

// keepsState reports whether the new version can take over the old one's tasks, with all that they hold.
func (c change) keepsState() bool {
	old, record := c.old, c.record
	switch {
	case record.Home != old.Home || record.HomeID != old.HomeID || c.q.Options.Within != c.was.Options.Within:
		return false
	case old.Producer != nil && (c.orphaned(old.Producer) || c.nextProducer() == nil):
		return false
	}
	// A source can join a running query, but not leave it.
	return c.q.Continues(c.was) && !slices.ContainsFunc(c.members, func(m membership.Member) bool {
		for i, input := range c.q.Inputs {
			if c.was.Inputs[i].Source.Nodes.Matches(m.Name, m.Labels) && !input.Source.Nodes.Matches(m.Name, m.Labels) {
				return true
			}
		}
		return false
	})
}

// nextProducer returns a consumer's producer as it goes on through the change, or nil if it cannot. It can take another
// definition, as for a wider path, only if all its consumers do.
func (c change) nextProducer() *deploy.Query {
	next := *c.old.Producer
	if c.record.Key == c.old.Key {
		return &next
	}
	for _, other := range c.applied.Queries() {
		if other.Stateful().ID == next.ID && (c.record.Key == "" || c.keys[c.inScript(other.Name)] != c.record.Key) {
			return nil
		}
	}
	was, err := plan.Load(next.Definition)
	q, _ := c.q.Producer()
	if err != nil || !q.Continues(was) || !q.SameResults(was) {
		return nil
	}
	next.Definition, next.Version = q.Continuing(was), next.Version+1
	return &next
}

// inPlace gives the running query another definition.
func (c change) inPlace() error {
	next := *c.old
	next.Name, next.Definition, next.Uses, next.Key = c.record.Name, c.q.Continuing(c.was), c.record.Uses, c.record.Key
	next.Version++
	if next.Producer != nil {
		next.Producer = c.nextProducer()
	}
	if next.Local() {
		next.Initial = c.record.Initial
	}
	if c.handedOver() {
		next.Previous = nil
	}
	if earlier := deploy.TargetOf(c.was, c.old.Version); !earlier.Same(deploy.TargetOf(c.q, next.Version)) {
		next.Earlier = append(slices.Clip(next.Earlier), earlier)
	}
	d := &deploy.Definition{Name: next.Name, Query: c.diverted(&next)}
	if c.q.SameText(c.was) {
		return c.explain(c.write(d, Updated), "a lookup table has changed, which holds for the rows that are read from now on")
	}
	if c.q.Kind == plan.Stateless {
		return c.explain(c.put(d, false), "it reads on from its positions")
	}
	return c.explain(c.put(d, false), "it keeps its state, and the change holds for the next results")
}

func (c change) checkCutOver() error {
	if c.old.Local() != c.record.Local() {
		return errors.New("only one of its versions has a sink on each node")
	}
	for _, input := range c.q.Inputs {
		if derived.TimedByArrival(input.Source) && !connectors.Stores(input.Source) {
			return fmt.Errorf("each version would read %s for itself, and give a row another _received", input.Source.Name)
		}
	}
	_, err := c.was.CutOver(c.q)
	return err
}

// restart has the new version read on where the old one stops. If that loses state, loss says why.
func (c change) restart(loss string) error {
	c.record.Loss, c.record.Place = loss, c.old.Place
	effect := "it reads on where the old version stops, and leaves out any window that it has only part of"
	if loss != "" {
		effect = "its state is dropped, and counted as lost; " + effect
		c.old = c.old.Abandoned(func(*deploy.Query) bool { return true }, loss)
	}
	return c.succeed(effect)
}

// succeed stores the new version as a query of its own, which follows the old one.
func (c change) succeed(effect string) error {
	previous := *c.old
	if c.handedOver() {
		previous.Previous = nil
	}
	c.record.Previous = c.diverted(&previous)
	if p := c.old.Producer; p != nil && c.record.Key == c.old.Key && !c.orphaned(p) {
		c.consume(c.record, p, c.old.Cursor)
	}
	d := &deploy.Definition{Name: c.q.Name, Query: c.record}
	if c.was != nil && c.record.Loss == "" && len(c.record.Definition.Tables) > 0 && c.q.SameText(c.was) {
		return c.explain(c.write(d, Updated), "a lookup table has changed: "+effect)
	}
	return c.explain(c.put(d, false), effect)
}

// diverted gives the new sink to all versions of a query whose sink is broken, or their rows would hold up its fix.
func (c change) diverted(record *deploy.Query) *deploy.Query {
	other := false
	for v := c.old; v != nil && c.q.Sink != nil; v = v.Previous {
		if other = !spec.Same(v.Definition.Sink, c.q.Sink); other || !v.Overlaps {
			break
		}
	}
	broken := func(t status.Task) bool { return t.Kind == protocol.KindSink && len(t.Problems) > 0 }
	if !other || !slices.ContainsFunc(c.statusOf(c.old.Name).Tasks, broken) {
		return record
	}
	if next := record.Diverted(c.record.Home, c.q.Sink); !reflect.DeepEqual(next, record) {
		return next
	}
	return record
}

// handedOver reports whether the old version has taken over from its own predecessor everywhere. Until then, a site that
// is offline must later go through every version, to keep its read positions.
func (c change) handedOver() bool {
	if c.old.Previous == nil {
		return true
	}
	now := c.statusOf(c.old.Name)
	return !c.homeLost && len(now.Outdated)+len(now.Draining) == 0 && now.State != status.Starting && now.State != status.Changing && !slices.Contains(now.WaitingFor, c.old.Home)
}

// explain adds its effect to the last change.
func (c change) explain(err error, effect string) error {
	if err == nil {
		c.done[len(c.done)-1].Effect = effect
	}
	return err
}
