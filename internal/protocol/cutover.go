package protocol

import (
	"maps"

	"github.com/weirstream/weir/internal/engine/batch"
)

// AllSites stands in for a site's name where results rest on the rows of every site.
const AllSites = ""

// Site returns the node whose rows alone one of the sink's producers has, or AllSites.
func (t Task) Site() string {
	if t.Free() {
		return AllSites
	}
	return t.Node
}

// CutOver is where one version of a query ends and the next begins. Results due up to At are the earlier one's.
type CutOver struct {
	At int64 `json:"at"`
	// Chosen is set once At is known, and Reached once the earlier version has committed all its results.
	Chosen  bool `json:"chosen,omitempty"`
	Reached bool `json:"reached,omitempty"`
}

// NoCutOver is for results of which an earlier version has none.
func NoCutOver() CutOver { return CutOver{At: batch.MinTime, Chosen: true, Reached: true} }

// Handover is what a version of a query tells the next. It only ever gains news, so it is safe however late it comes.
type Handover struct {
	// Sites has a cut-over for each site, and one for AllSites. Once Closed is set, no other site will have one.
	Sites  map[string]CutOver `json:"sites,omitempty"`
	Closed bool               `json:"closed,omitempty"`
	// Late is the rows that missed max_wait. Loss is set if others are in no count.
	Late int64  `json:"late,omitempty"`
	Loss string `json:"loss,omitempty"`
	// Done says that there will be no more news, and that the versions before it are done too.
	Done bool `json:"done,omitempty"`
}

// Of returns a site's cut-over. A query that follows no other has a nil handover.
func (h *Handover) Of(site string) CutOver {
	if h == nil {
		return NoCutOver()
	}
	c, listed := h.Sites[site]
	if !listed && h.Closed {
		return NoCutOver()
	}
	return c
}

// With returns the handover with another's news. A cut-over that has been chosen stays where it is.
func (h Handover) With(news Handover) Handover {
	next := h
	next.Sites = map[string]CutOver{}
	maps.Copy(next.Sites, h.Sites)
	for _, sites := range []map[string]CutOver{h.Sites, news.Sites} {
		for site := range sites {
			known, told := h.Of(site), news.Of(site)
			if known.Chosen {
				told = CutOver{At: known.At, Chosen: true, Reached: known.Reached || told.Reached}
			}
			next.Sites[site] = told
		}
	}
	next.Closed, next.Done, next.Late = h.Closed || news.Closed, h.Done || news.Done, max(h.Late, news.Late)
	if h.Loss == "" {
		next.Loss = news.Loss
	}
	return next
}

// Equal reports whether two handovers say the same.
func (h Handover) Equal(other Handover) bool {
	return maps.Equal(h.Sites, other.Sites) && h.Closed == other.Closed && h.Late == other.Late && h.Loss == other.Loss && h.Done == other.Done
}

// Remainder is the rows that a site read for a version with a max_wait, and that are in none of its results.
type Remainder struct {
	Late int64 `json:"late,omitempty"`
	// Unknown is set if there may be more.
	Unknown bool `json:"unknown,omitempty"`
}

// Until returns the watermark at which a site's results end, or nil.
func (l *SinkState) Until(site string) *int64 {
	for _, key := range []string{site, AllSites} {
		if at, chosen := l.Ends[key]; chosen {
			return &at
		}
	}
	return nil
}
