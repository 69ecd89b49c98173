package plan

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
)

// lineage says what a column's values follow from. It changes no result, and serves only to find a query's [spec.Series].
type lineage struct {
	// key is set if they follow from keys of GROUP BY, PARTITION BY or OPERATOR alone, other than the time.
	key bool
	// time is set if they are an event time or a window's bound.
	time bool
	// windows is set if they follow from the bounds of a TUMBLE or a HOP alone.
	windows operator.Windows
}

func (r *relation) lineageOf(e *expr.Expr) lineage {
	read := e.Columns()
	if len(read) == 0 {
		return lineage{}
	}
	l := r.columns[read[0]].lineage
	for _, i := range read[1:] {
		l = l.common(r.columns[i].lineage)
	}
	_, bare := e.Column()
	sum, linear := linearOf(e)
	l.time = l.time && (bare || linear && len(sum.added) == 1 && len(sum.subtracted) == 0 || e.Op() == "coalesce")
	return l
}

func (l lineage) common(other lineage) lineage {
	if l.windows != other.windows {
		l.windows = operator.Windows{}
	}
	return lineage{key: l.key && other.key, time: l.time && other.time, windows: l.windows}
}

// union is the lineage of a column of a UNION ALL, where one side may have a constant for the other's key.
func (l lineage) union(other lineage) lineage {
	both := l.common(other)
	both.key = l.key || other.key
	return both
}

// markKeys marks the columns that a stage keeps its state by, less those that follow from its clock, which may be -1.
func markKeys(columns []column, keys []int, clock int) []column {
	columns = slices.Clone(columns)
	var windows operator.Windows
	if clock >= 0 {
		windows = columns[clock].lineage.windows
	}
	for _, i := range keys {
		if l := columns[i].lineage; i != clock && (l.windows != windows || windows.Size == 0) {
			columns[i].lineage = lineage{key: true}
		}
	}
	return columns
}

// describeSeries tells the sink which of the query's columns are keys, and which is the time.
func (q *Query) describeSeries(columns []column) {
	if q.Sink == nil {
		return
	}
	var series spec.Series
	for _, col := range columns {
		if col.lineage.key {
			series.Keys = append(series.Keys, col.Name)
		}
		if col.node && q.PerNode {
			series.Node = col.Name
		}
		if !col.lineage.time || col.Type != batch.Timestamp {
			continue
		}
		together := !col.time.bounded() || col.time.lag == col.time.early
		if whole := q.Kind != Stateless && col.lineage.windows.Size > 0 && together; series.Time == "" || whole && !series.Windowed {
			series.Time, series.Windowed = col.Name, whole
		}
	}
	// Nodes that close their own windows must be told apart.
	if q.PerNode && series.Node == "" && q.Sink.Node != spec.EachNode {
		series.Windowed = false
	}
	sink := *q.Sink
	sink.Series = series
	q.Sink = &sink
}

// withTime returns the query with its window or event time added to the select list, if its sink needs that and the
// list lacks it. The definition holds the longer list, so a stored query never changes its columns.
func (q *Query) withTime(syntax *sql.Query) *Query {
	if q.Sink == nil || q.Sink.Options["connector"] != "prometheus" || q.Sink.Series.Windowed ||
		slices.ContainsFunc(syntax.Selects, func(s *sql.Select) bool { return s.Distinct || s.GroupAll }) {
		return q
	}
	names := []string{"window_start"}
	for _, input := range q.Inputs {
		if w := input.Source.Watermark; w != nil {
			names = append(names, w.Column)
		}
	}
	best := q
	for _, name := range names {
		longer := *syntax
		longer.Selects = nil
		for _, s := range syntax.Selects {
			branch := *s
			branch.Items = append(slices.Clip(s.Items), sql.Item{Expr: &sql.Name{Parts: []string{name}}})
			longer.Selects = append(longer.Selects, &branch)
		}
		definition := q.definition
		definition.Select = sql.Format(&longer)
		timed, err := replan(definition)
		if err != nil {
			continue // the name is not there to be selected
		}
		// Where rows keep their own times, those are finer than a window's.
		if series := timed.Sink.Series; series.Time != "" && (series.Windowed || q.Sink.Series.Time == "") {
			best, timed.written = timed, q
			if series.Windowed {
				break
			}
		}
	}
	return best
}

// Succeeding returns the query, less any column that was added for its sink if the running query does without that.
func (q *Query) Succeeding(running Definition) *Query {
	if q.written == nil {
		return q
	}
	if was, err := Load(running); err == nil && was.Fingerprint() == q.written.Fingerprint() {
		return q.written
	}
	return q
}
