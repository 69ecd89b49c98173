package reporting

import (
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/protocol"
)

// FinalCount is a revoked node's part of a query's rows. It has emitted some only if the query runs on each node.
type FinalCount struct {
	protocol.Counters
	Emitted int64 `json:"emitted,omitempty"`
}

// FinalCounts returns what a node has counted, by query id.
func (a Assembler) FinalCounts(name string, applied []*deploy.Query) map[string]FinalCount {
	counts := map[string]FinalCount{}
	var versions []*deploy.Query
	for _, record := range applied {
		for ; record != nil; record = record.Previous {
			versions = append(versions, record)
		}
	}
	for _, record := range versions {
		if record.Producer != nil {
			record = a.producerOf(record)
		}
		final := FinalCount{Counters: a.countedBy(name, record)}
		if report := a.part(name, record.ID).Home; report != nil && record.Local() {
			sink := report.Sink
			final = FinalCount{final.Plus(sink.Own).Plus(protocol.Counters{Repeated: sink.Repeated}), sink.Emitted}
		}
		if final != (FinalCount{}) {
			counts[record.ID] = final
		}
	}
	return counts
}

// countedBy returns a node's part of a query's counters. If the node is gone, that is what the others leave over.
func (a Assembler) countedBy(node string, record *deploy.Query) (own protocol.Counters) {
	sources := a.part(node, record.ID).Sources
	for _, source := range sources {
		own = own.Plus(source.Counters)
	}
	if len(sources) > 0 && !a.Reports[node].Stale {
		return own
	}
	report := a.part(record.Home, record.ID).Home
	if report == nil || !slices.ContainsFunc(report.Tasks, func(t protocol.Task) bool { return t.Kind == protocol.KindSource && t.Node == node }) {
		return own
	}
	rest := report.Sink.Counters.Minus(a.revokedTotal(record))
	for _, t := range report.Tasks {
		if t.Kind != protocol.KindSource || t.Node == node {
			continue
		}
		source, heard := a.part(t.Node, record.ID).source(t.ID)
		if !heard || a.Reports[t.Node].Stale { // what it has read since would be counted twice
			return own
		}
		rest = rest.Minus(source.Counters)
	}
	return own.Max(rest)
}

func (a Assembler) revokedTotal(record *deploy.Query) (total protocol.Counters) {
	for _, final := range a.Revoked[record.ID] {
		total = total.Plus(final.Counters)
	}
	return total
}
