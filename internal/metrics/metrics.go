// Package metrics describes one node to Prometheus. Each node speaks only for itself and for the queries that it is the
// home of, so a sum over all of them counts nothing twice.
package metrics

import (
	"maps"
	"net/http"
	runtimemetrics "runtime/metrics"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/source"
)

// Node is what there is to say of a node.
type Node struct {
	Name    string
	Members []membership.Member
	Report  reporting.Report
	// Health is by the name of each query that has its home here.
	Health map[string]string
}

// Handler answers one scrape.
func Handler(n Node) http.Handler {
	e := exposition{}
	e.addNode(n)
	e.addRuntime()
	for _, q := range n.Report.Queries {
		// Each ad-hoc query has a new name, which would leave series behind without end.
		if q.Replaced { // the sources of its successor read the same rows
			q.Sources = nil
		}
		if !q.AdHoc() && (!q.Replaced || q.Home == nil || !q.Home.Sink.Finished) {
			e.addQuery(q)
		}
	}
	for query, health := range n.Health {
		for _, each := range []string{status.OK, status.Warning, status.Failing} {
			e.add("weir_query_health", "1 for the health that the query is in.", oneIf(each == health), "query", query, "health", each)
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(slices.Collect(maps.Values(e))...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (e exposition) addNode(n Node) {
	e.add("weir_build_info", "The node's name and version.", 1, "node", n.Name, "version", n.Report.Version)
	for _, state := range []membership.State{membership.Alive, membership.Unreachable, membership.Left} {
		for _, m := range n.Members {
			e.add("weir_nodes", "Members of the overlay, as this node sees them.", oneIf(m.State == state), "state", string(state))
		}
	}
	e.add("weir_node_retiring", "1 while the node is being retired.", oneIf(len(n.Report.Retiring) > 0))
	e.add("weir_load_ratio", "The share of its CPU budget that queries use.", n.Report.Load)
	e.add("weir_sent_bytes_total", "All that it has sent to other nodes.", float64(n.Report.Sent))
	for _, traffic := range n.Report.Traffic {
		e.add("weir_link_sent_bytes_total", "Query data sent to a neighbour, after compression.", float64(traffic.Bytes), "to", traffic.To)
	}
	for peer, rtt := range n.Report.RTTs {
		e.add("weir_link_rtt_seconds", "The round trip to a neighbour that it has sent query data to.", rtt.Seconds(), "to", peer)
	}
}

func (e exposition) addRuntime() {
	samples := []runtimemetrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/sched/goroutines:goroutines"},
	}
	runtimemetrics.Read(samples)
	e.add("weir_memory_bytes", "Memory that the Go runtime holds.", float64(samples[0].Value.Uint64()-samples[1].Value.Uint64()))
	e.add("go_goroutines", "Goroutines that exist.", float64(samples[2].Value.Uint64()))
}

func (e exposition) addQuery(q reporting.QueryReport) {
	for _, source := range q.Sources {
		e.addSource(source, "query", q.Name, "task", source.Task)
	}
	for _, free := range q.RunningMerges() {
		labels := []string{"query", q.Name, "task", free.Task}
		e.add("weir_task_state_bytes", "The state that a merge or join holds.", float64(free.State), labels...)
		e.add("weir_task_waiting_for_nodes", "Nodes that are holding up a merge's or join's windows.", float64(len(free.WaitingFor)), labels...)
	}
	if q.Home == nil {
		return
	}
	sink, labels := q.Home.Sink, []string{"query", q.Name}
	e.add("weir_query_failed", "1 if the query has stopped with an error.", oneIf(sink.Failure != ""), labels...)
	e.add("weir_query_changing", "1 while an earlier version of the query emits its results.", oneIf(q.Replaced), labels...)
	e.add("weir_query_term", "How many homes the query has had before this one.", float64(sink.Term), labels...)
	e.add("weir_sink_failing", "1 while results cannot be written.", oneIf(sink.Trouble != ""), labels...)
	e.add("weir_rows_emitted_total", "Results that the sink's target has taken.", float64(sink.Emitted), labels...)
	e.add("weir_sink_queued_rows", "Results that are committed, and wait for the sink's target.", float64(sink.Queued), labels...)
	sink.Own.Repeated = sink.Repeated
	e.addDropped(sink.Own, "query", q.Name, "task", protocol.SinkID)
	if sink.Watermark != batch.MinTime && sink.Watermark != batch.MaxTime {
		e.add("weir_query_watermark_timestamp_seconds", "The event time up to which results are complete.", float64(sink.Watermark/1e6)/1e3, labels...)
	}
}

func (e exposition) addSource(source source.Report, labels ...string) {
	counters := source.Counters
	e.add("weir_rows_read_total", "Rows read, with those rejected, late and shed.", float64(counters.Read), labels...)
	e.add("weir_rows_rejected_total", "Rows that were malformed or not of the declared type.", float64(counters.Rejected), labels...)
	e.add("weir_rows_shed_total", "Rows left out by sampling.", float64(counters.Shed), labels...)
	e.add("weir_rows_lost_total", "Rows that were gone before they could be read.", float64(counters.Lost), labels...)
	e.addDropped(counters, labels...)
	e.add("weir_source_read_bytes_total", "The size of the input as it was read.", float64(counters.RawBytes), labels...)
	e.add("weir_source_queued_rows", "Rows that wait to be sent.", float64(source.Queued), labels...)
	e.add("weir_source_backlog_bytes", "What waits in the spool to be sent.", float64(source.Backlog), labels...)
	e.add("weir_source_lag_seconds", "How long the oldest rows have been waiting.", max(source.Lag, source.Age).Seconds(), labels...)
	e.add("weir_source_admitted_ratio", "The fraction of offered rows that is being taken in.", source.Admitted, labels...)
	if state := source.Condition.State; state != "" {
		e.add("weir_source_condition", "1 for the condition that the source is in.", 1, append(labels, "condition", state)...)
	}
}

// addDropped adds the counters that rise both at sources and, for what is found further on, at the sink.
func (e exposition) addDropped(counters protocol.Counters, labels ...string) {
	e.add("weir_rows_errors_total", "Rows dropped because an expression failed.", float64(counters.Errors), labels...)
	e.add("weir_rows_late_total", "Rows that came after their window had closed.", float64(counters.Late), labels...)
	e.add("weir_rows_repeated_total", "Rows that may have been written twice.", float64(counters.Repeated), labels...)
	e.add("weir_source_rereads_total", "Times that an unknown number of rows may have been read or written twice.", float64(counters.Rereads), labels...)
	e.add("weir_source_gaps_total", "Losses of an unknown number of rows.", float64(counters.Gaps), labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
