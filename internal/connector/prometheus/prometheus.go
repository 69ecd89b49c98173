// Package prometheus serves a query's latest results as gauges.
package prometheus

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// keepFor is how long a closed sink's samples are kept for the next version of its query.
const keepFor = time.Minute

// shape is equal for sinks that can serve each other's samples.
type shape string

type target struct {
	connector.Listener
	namespace string
	labels    []string
	expiry    time.Duration
	series    spec.Series
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, sink spec.Sink) connector.Target {
	t := &target{
		Listener: connector.ReadListener(r, "127.0.0.1:9598"), namespace: r.Text("namespace", sink.Name),
		labels: connector.SplitList(r.Text("labels", "")), expiry: r.Duration("expire_after", 5*time.Minute), series: sink.Series,
	}
	t.ReadAccess(r)
	return t
}

// gauge is a number column.
type gauge struct {
	name   string
	column int
}

// gaugeSink serves the latest value of each number column, for each set of labels.
type gaugeSink struct {
	connector.Unmarked
	host           *connector.Host
	gauges, labels []gauge
	// The columns of the time and of the node that closed the window, or -1.
	time, node int
	shape      shape
	stop       func()
	// Each cause is logged once.
	warnFull, warnClash sync.Once

	mu     sync.Mutex
	latest latestSamples
}

func (t *target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	s := &gaugeSink{host: host, time: timeColumn(t.series, schema), node: -1, latest: newLatestSamples(t.series.Windowed, t.expiry)}
	if t.series.Windowed && t.series.Node != "" {
		s.node = schema.Index(t.series.Node)
	}
	if err := s.sortColumns(t, schema); err != nil {
		return nil, err
	}
	socket, token, err := t.Listen(host)
	if err != nil {
		return nil, err
	}
	s.shape = shape(fmt.Sprint(socket.Addr(), s.gauges, s.labels, t.series.Windowed, s.node))
	if kept, found := host.Kept.LoadAndDelete(s.shape); found {
		s.latest.inherit(kept.(*latestSamples))
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = connector.Serve(ctx, host, socket, token, s) })
	s.stop = func() { cancel(); serving.Wait() }
	return s, nil
}

// timeColumn returns the query's time or, for a source with no watermark, the one timestamp that is not a key.
func timeColumn(series spec.Series, schema batch.Schema) int {
	if series.Time != "" {
		return schema.Index(series.Time)
	}
	times := slices.DeleteFunc(slices.Clone(schema), func(f batch.Field) bool {
		return f.Type != batch.Timestamp || slices.Contains(series.Keys, f.Name)
	})
	if len(times) != 1 {
		return -1
	}
	return schema.Index(times[0].Name)
}

// sortColumns makes labels of text, of the query's keys and of the columns named so, and gauges of the other numbers.
func (s *gaugeSink) sortColumns(t *target, schema batch.Schema) error {
	named := map[int]bool{}
	for _, name := range slices.Concat(t.labels, t.series.Keys) {
		if named[schema.Index(name)] = true; schema.Index(name) < 0 {
			return connector.NoColumn("labels", name, schema)
		}
	}
	taken := map[string]string{}
	for i, field := range schema {
		name := metricName(field.Name)
		if other, clash := taken[name]; clash {
			return fmt.Errorf("the columns %s and %s have the same name in Prometheus: rename one with AS", other, field.Name)
		}
		switch taken[name] = field.Name; {
		case named[i] || field.Type == batch.Text:
			s.labels = append(s.labels, gauge{name, i})
		case field.Type == batch.Timestamp || field.Type.IsBytes():
		case t.namespace == "":
			s.gauges = append(s.gauges, gauge{name, i})
		default:
			s.gauges = append(s.gauges, gauge{metricName(t.namespace) + "_" + strings.TrimPrefix(name, "_"), i})
		}
	}
	if len(s.gauges) == 0 {
		return fmt.Errorf("a Prometheus sink needs a number column that is neither a label nor a key of GROUP BY, and the query has only %s", strings.Join(schema.Names(), ", "))
	}
	return nil
}

// metricName keeps letters and digits, with one underscore for each run of anything else.
func metricName(name string) string {
	words := strings.FieldsFunc(name, func(c rune) bool { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') })
	if name = strings.Join(words, "_"); name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

// Write holds the lock throughout, so that no scrape sees part of a window.
func (s *gaugeSink) Write(_ context.Context, d connector.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		s.record(rows, now, d.Again)
	}
	return nil
}

func (s *gaugeSink) record(rows *batch.Batch, now time.Time, again bool) {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	if s.latest.count+rows.Len > maxSeries {
		s.latest.expire(now)
	}
	for i := range rows.Len {
		next, node := sample{values: s.values(rows, i), arrived: now}, ""
		if s.time >= 0 && !rows.Columns[s.time].IsNull(i) {
			next.time, next.timed = rows.Columns[s.time].Ints[i], true
		}
		if s.node >= 0 {
			node = string(rows.Columns[s.node].At(i))
		}
		labels := s.labelSet(rows, i, escaper)
		switch full, clash := s.latest.put(node, labels, next); {
		case full:
			s.warnFull.Do(func() {
				s.host.Logger().Warn("a Prometheus sink has too many label sets, and leaves out new ones", "limit", maxSeries)
			})
		case clash && !again:
			s.warnClash.Do(func() {
				s.host.Logger().Warn("rows of one window have the same labels, and a Prometheus sink serves only the last: select all keys of GROUP BY", "labels", labels)
			})
		}
	}
}

func (s *gaugeSink) labelSet(rows *batch.Batch, i int, escaper *strings.Replacer) string {
	var pairs []string
	for _, label := range s.labels {
		// To Prometheus an empty label is the same as none.
		if column := &rows.Columns[label.column]; !column.IsNull(i) && connector.ValueText(column, i) != "" {
			pairs = append(pairs, label.name+`="`+escaper.Replace(strings.ToValidUTF8(connector.ValueText(column, i), "\ufffd"))+`"`)
		}
	}
	if len(pairs) == 0 {
		return ""
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func (s *gaugeSink) values(rows *batch.Batch, i int) []string {
	values := make([]string, len(s.gauges))
	for g, gauge := range s.gauges {
		switch column := &rows.Columns[gauge.column]; {
		case column.IsNull(i):
		case column.Type == batch.Boolean:
			values[g] = strconv.FormatInt(column.Ints[i], 10)
		default:
			values[g] = connector.ValueText(column, i)
		}
	}
	return values
}

func (s *gaugeSink) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	s.latest.expire(time.Now())
	series := s.latest.all()
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	out, keys := bufio.NewWriter(w), slices.Sorted(maps.Keys(series))
	for g, gauge := range s.gauges {
		fmt.Fprintf(out, "# HELP %[1]s The latest result of a query.\n# TYPE %[1]s gauge\n", gauge.name)
		for _, key := range keys {
			if value := series[key].values[g]; value != "" {
				fmt.Fprintf(out, "%s%s %s\n", gauge.name, key, value)
			}
		}
	}
	_ = out.Flush() // the scraper has gone
}

func (s *gaugeSink) Close() error {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := new(s.latest)
	s.latest = newLatestSamples(kept.windowed, kept.expiry) // a scrape may still be under way
	s.host.Kept.Store(s.shape, kept)
	time.AfterFunc(keepFor, func() { s.host.Kept.CompareAndDelete(s.shape, kept) })
	return nil
}
