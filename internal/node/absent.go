package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// slowAnswer is how long a node may take to answer before an ad-hoc query says that it waits for it.
const slowAnswer = 500 * time.Millisecond

// attendance follows the nodes that have an ad-hoc query's input.
type attendance struct {
	*instance
	// wait is zero for no limit.
	wait    time.Duration
	partial bool
	// unanswered has the nodes that have yet to answer. One that has only just failed still counts as alive.
	unanswered sync.Map
	// absent has the time since which each node has been.
	absent map[string]time.Time
}

// callRoll asks each node until it answers or ctx ends.
func (a *attendance) callRoll(ctx context.Context, calls *sync.WaitGroup) {
	a.unanswered.Store(a.node.name, false)
	for _, site := range a.Initial {
		if _, asked := a.unanswered.LoadOrStore(site.Node, true); asked {
			continue
		}
		calls.Go(func() {
			if a.node.hail(ctx, site.Node) {
				a.unanswered.Store(site.Node, false)
			}
		})
	}
}

// hail asks a node until it answers, and reports false if ctx ends first.
func (n *Node) hail(ctx context.Context, name string) bool {
	for failures := 0; task.Backoff(ctx, min(failures, 3)); failures++ {
		// With no sink to check, this only answers.
		if _, err := call[string](ctx, n, name, sinkCall, spec.Sink{}); err == nil {
			return true
		}
	}
	return false
}

// waitingView is the overlay as an ad-hoc query is compiled against it, which asks nodes about the sources that it declares.
// A node that has only just failed holds that up no longer than the query would wait for it.
type waitingView struct {
	applyView
	wait time.Duration
	note func(string) error

	mu sync.Mutex
	// absent has the time since which each node that was given up has been.
	absent map[string]time.Time
}

var errAbsent = errors.New("it has not answered")

func (v *waitingView) DetectAt(ctx context.Context, name string, source spec.Source) (apply.Detection, error) {
	v.mu.Lock()
	_, absent := v.absent[name]
	if v.mu.Unlock(); absent {
		return apply.Detection{}, errAbsent
	}
	if began := time.Now(); name != v.name && !v.await(ctx, name) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.absent[name] = began
		return apply.Detection{}, errAbsent
	}
	return v.applyView.DetectAt(ctx, name, source)
}

func (v *waitingView) await(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(v.wait, math.MaxInt64))
	var noting sync.WaitGroup
	defer noting.Wait()
	defer cancel()
	noting.Go(func() {
		if wake.Wait(ctx, nil, slowAnswer) {
			_ = v.note(name + " has not answered" + waitsForIt) // the next write fails too
		}
	})
	return v.hail(ctx, name)
}

// overdue names the nodes that were given up after the whole wait, or is nil.
func (v *waitingView) overdue() error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v.absent)), func(name string) bool { return v.wait == 0 || time.Since(v.absent[name]) < v.wait })
	if len(names) == 0 {
		return nil
	}
	return errors.New(noAnswer(names, v.wait))
}

const (
	waitsForIt = ", and the query waits for it"
	waitAdvice = "give a longer --wait, or --partial to answer from the other nodes"
)

func noAnswer(names []string, wait time.Duration) string {
	return fmt.Sprintf("no answer from %s within %s", strings.Join(names, ", "), wait)
}

// review says who is absent, and fails or goes on without them once the wait is over.
func (a *attendance) review(running *home.Home, now time.Time) (notes []string, err error) {
	effect := ", so its rows are missing until it is back"
	if a.gathers() && a.query.Tuning().MaxWait == 0 {
		effect = waitsForIt
	}
	absent, overdue := map[string]time.Time{}, false
	for _, name := range a.sites(running) {
		m, _ := a.node.members.Member(name)
		if a.isGivenUp(name) || m.State == membership.Left {
			continue
		}
		since, known := a.absent[name]
		if !known {
			since = now
		}
		if unanswered, _ := a.unanswered.Load(name); m.State == membership.Unreachable {
			notes = append(notes, name+" is unreachable"+effect)
		} else if unanswered != true {
			continue
		} else if now.Sub(since) >= slowAnswer {
			notes = append(notes, name+" has not answered"+effect)
		}
		absent[name], overdue = since, overdue || a.wait > 0 && now.Sub(since) >= a.wait
	}
	a.absent = absent
	if !overdue || a.partial && !a.gathers() {
		return notes, nil
	}
	// One that has only just been asked is not blamed, and none is given up before its own wait is over.
	least := min(a.wait, slowAnswer)
	if a.partial {
		least = a.wait
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(absent)), func(name string) bool { return now.Sub(absent[name]) < least })
	why := noAnswer(names, a.wait)
	if !a.partial {
		return notes, fmt.Errorf("%s: %s", why, waitAdvice)
	}
	for _, name := range names {
		a.givenUp.Store(name, true)
	}
	for i, input := range a.Plan.Inputs {
		if !slices.ContainsFunc(a.Initial, func(site home.SourceNode) bool { return site.Input == i && !a.isGivenUp(site.Node) }) {
			return notes, fmt.Errorf("%s, and no other node has %s", why, input.Source.Name)
		}
	}
	running.Refresh()
	return append(notes, "the result is partial: "+why), nil
}

// sites returns the nodes that read for the query, or will once it is laid out.
func (a *attendance) sites(running *home.Home) (names []string) {
	for _, site := range a.Initial {
		names = append(names, site.Node)
	}
	for _, t := range running.Report().Tasks {
		if t.Kind == protocol.KindSource {
			names = append(names, t.Node)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (a *attendance) isGivenUp(name string) bool {
	_, gone := a.givenUp.Load(name)
	return gone
}

// misnames reports whether a note calls a node revoked which was only given up. The home cannot tell them apart.
func (a *attendance) misnames(note string) bool {
	name, _, _ := strings.Cut(note, " ")
	return a.isGivenUp(name) && note == protocol.RevokedNote(name)
}
