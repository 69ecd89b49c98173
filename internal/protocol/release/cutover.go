package release

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// Follow brings news of the query's earlier version. Repeats says that results of that one may be emitted again.
type Follow struct {
	News    protocol.Handover
	Repeats bool
	// HomeLost is set if the earlier version has lost its home, and so may write its last results again.
	HomeLost bool
}

// End has the results of a site, or of all that have no end yet, stop at a cut-over. At chooses that, given the
// watermark up to which they have been emitted.
type End struct {
	Site string
	At   func(watermark int64) int64
}

// Counted brings a site's remainder.
type Counted struct {
	Site      string
	Remainder protocol.Remainder
}

func (Follow) message()  {}
func (End) message()     {}
func (Counted) message() {}

// amended returns a state to change, in which the last delivery is still pending.
func (s *Sink) amended() protocol.SinkState {
	state := s.state.Clone()
	state.Pending = s.state.Pending
	return state
}

func (s *Sink) follow(now time.Time, m Follow) Store {
	state, known := s.amended(), protocol.Handover{}
	if state.Earlier != nil {
		known = *state.Earlier
	}
	state.Earlier = new(known.With(m.News))
	if loss := state.Earlier.Loss; loss != known.Loss {
		state.Retired.Gaps++
		state.Loss = protocol.Incident{At: now.UTC(), Text: loss}
		if m.Repeats && !known.Of(protocol.AllSites).Chosen {
			state.Retired.Rereads++
			state.Repeat = protocol.Incident{At: now.UTC(), Text: "how far its earlier version came is unknown, so results may be repeated"}
		}
	}
	if m.HomeLost && !state.Repeat.Happened() {
		state.Retired.Rereads++
		state.Repeat = protocol.Incident{At: now.UTC(), Text: protocol.HomeLost}
	}
	beginRoots(&state, s.producers)
	return Store{State: &state}
}

// beginRoots has roots go on from their cut-overs. They compute what comes before as on any replay, and do not emit it.
func beginRoots(state *protocol.SinkState, producers []protocol.Task) {
	for _, t := range producers {
		_, begun := state.Cuts[protocol.CutID(t)]
		if from := state.Earlier.Of(t.Site()); !begun && t.Kind != protocol.KindSource && from.Chosen && from.At != batch.MinTime {
			state.Cuts[protocol.CutID(t)] = protocol.Cut{Watermark: from.At, Hold: batch.MinTime}
		}
	}
}

func (s *Sink) end(m End) Store {
	state := s.amended()
	if state.Until(m.Site) == nil {
		state.Ends = with(state.Ends, m.Site, m.At(s.emitted(m.Site)))
	}
	return Store{State: &state}
}

func (s *Sink) count(m Counted) Store {
	state := s.amended()
	if _, counted := state.Remainders[m.Site]; !counted {
		state.Remainders = with(state.Remainders, m.Site, m.Remainder)
	}
	return Store{State: &state}
}

func with[V any](all map[string]V, key string, value V) map[string]V {
	next := map[string]V{key: value}
	maps.Copy(next, all)
	return next
}

// producersOf returns those whose results have a site's rows.
func (s *Sink) producersOf(site string) (producers []protocol.Task) {
	for _, t := range s.producers {
		if t.StandbyOf == "" && (site == protocol.AllSites || t.Site() == protocol.AllSites || t.Site() == site) {
			producers = append(producers, t)
		}
	}
	return producers
}

// emitted returns the watermark up to which this version or an earlier one has a site's results.
func (s *Sink) emitted(site string) int64 {
	watermark := batch.MinTime
	if from := s.state.Earlier.Of(site); from.Chosen {
		watermark = from.At
	}
	for _, t := range s.producersOf(site) {
		watermark = max(watermark, s.state.Cut(t.ID).Watermark)
	}
	return watermark
}

// Cleared reports whether a producer's rows, and its end, may be committed. Those of the earlier version come first.
func (s *Sink) Cleared(producer protocol.Task) bool {
	return s.state.Earlier.Of(producer.Site()).Reached
}

// Handover returns what the next version must know. One that is retired has no cut-over, and ends where its input does.
// One that counts has a max_wait, and is not done until it has every site's remainder.
func (s *Sink) Handover(retired, counts bool) protocol.Handover {
	if s.layout.Version == 0 {
		return protocol.Handover{}
	}
	h, complete := protocol.Handover{Sites: map[string]protocol.CutOver{}}, s.Complete(true)
	sites := slices.AppendSeq([]string{protocol.AllSites}, maps.Keys(s.state.Ends))
	for _, t := range s.layout.Sources() {
		sites = append(sites, t.Node)
	}
	for _, site := range sites {
		h.Sites[site] = s.cutOver(site, retired, complete)
	}
	reached := h.Sites[protocol.AllSites].Reached
	h.Closed, h.Done = retired || reached, reached && s.state.Pending == nil && (s.state.Earlier == nil || s.state.Earlier.Done)
	if !counts {
		return h
	}
	h.Late, h.Done = s.state.Retired.Late, h.Done && len(s.Draining(h, counts)) == 0
	if s.state.Earlier != nil {
		h.Late += s.state.Earlier.Late
	}
	for _, t := range s.producersOf(protocol.AllSites) {
		h.Late += s.state.Cut(t.ID).Own.Late
	}
	for _, r := range s.state.Remainders {
		if h.Late += r.Late; r.Unknown {
			h.Loss = "a site missed a change, and not all of its late rows could be counted"
		}
	}
	return h
}

func (s *Sink) cutOver(site string, retired, complete bool) protocol.CutOver {
	ended := complete || s.state.Earlier.Of(site).Reached && !slices.ContainsFunc(s.producersOf(site), func(t protocol.Task) bool {
		return !s.state.Cut(t.ID).Ended
	})
	switch until := s.state.Until(site); {
	case retired && ended:
		return protocol.CutOver{At: s.emitted(site), Chosen: true, Reached: true}
	case retired || until == nil:
		return protocol.CutOver{}
	default:
		return protocol.CutOver{At: *until, Chosen: true, Reached: ended}
	}
}

// Draining returns the sites that may have rows of this version that it has neither committed nor counted.
func (s *Sink) Draining(h protocol.Handover, counts bool) (sites []string) {
	for _, t := range s.layout.Sources() {
		if _, counted := s.state.Remainders[t.Node]; !h.Of(t.Node).Reached || counts && !counted {
			sites = append(sites, t.Node)
		}
	}
	return sites
}
