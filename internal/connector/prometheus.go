package connector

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

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/spec"
)

// maxSeries bounds the label sets of one sink.
const maxSeries = 100_000

type prometheusTarget struct {
	listener
	namespace string
	labels    []string
	expiry    time.Duration
}

func readPrometheus(r *spec.OptionReader, sink spec.Sink) *prometheusTarget {
	t := &prometheusTarget{
		listener: readListener(r, "127.0.0.1:9598"), namespace: r.Text("namespace", sink.Name),
		labels: splitList(r.Text("labels", "")), expiry: r.Duration("expire_after", 5*time.Minute),
	}
	t.readAccess(r)
	return t
}

// gauge is a number column.
type gauge struct {
	name   string
	column int
}

// sample is the latest row of one label set.
type sample struct {
	values []string // by gauge; empty for NULL
	at     time.Time
}

// gaugeSink serves the latest value of each number column, for each set of labels.
type gaugeSink struct {
	unmarked
	host           *Host
	expiry         time.Duration
	gauges, labels []gauge
	stop           func()

	mu     sync.Mutex
	series map[string]sample
	warned bool
}

func (t *prometheusTarget) open(host *Host, schema batch.Schema) (Sink, error) {
	s := &gaugeSink{host: host, expiry: t.expiry, series: map[string]sample{}}
	if err := s.sortColumns(t, schema); err != nil {
		return nil, err
	}
	socket, secrets, err := t.listen(host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = serve(ctx, host, socket, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if secrets.admits(r) {
				s.expose(w)
			} else {
				refuse(w)
			}
		}))
	})
	s.stop = func() { cancel(); serving.Wait() }
	return s, nil
}

// sortColumns makes labels of text and of the columns named so, and gauges of the other numbers.
func (s *gaugeSink) sortColumns(t *prometheusTarget, schema batch.Schema) error {
	named := map[int]bool{}
	for _, name := range t.labels {
		if named[schema.Index(name)] = true; schema.Index(name) < 0 {
			return noColumn("labels", name, schema)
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
		return fmt.Errorf("a Prometheus sink needs a number column that is not a label, and the query has only %s", strings.Join(schema.Names(), ", "))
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

func (s *gaugeSink) Write(_ context.Context, d Delivery) error {
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		s.record(rows, time.Now())
	}
	return nil
}

func (s *gaugeSink) record(rows *batch.Batch, now time.Time) {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.series)+rows.Len > maxSeries {
		s.expire(now)
	}
	for i := range rows.Len {
		var pairs []string
		for _, label := range s.labels {
			// To Prometheus an empty label is the same as none.
			if column := &rows.Columns[label.column]; !column.IsNull(i) && valueText(column, i) != "" {
				pairs = append(pairs, label.name+`="`+escaper.Replace(strings.ToValidUTF8(valueText(column, i), "\ufffd"))+`"`)
			}
		}
		key := ""
		if len(pairs) > 0 {
			key = "{" + strings.Join(pairs, ",") + "}"
		}
		if _, known := s.series[key]; !known && len(s.series) >= maxSeries {
			if !s.warned {
				s.host.Logger().Warn("a Prometheus sink has too many label sets, and leaves out new ones", "limit", maxSeries)
			}
			s.warned = true
			continue
		}
		values := make([]string, len(s.gauges))
		for g, gauge := range s.gauges {
			if column := &rows.Columns[gauge.column]; column.IsNull(i) {
				continue
			} else if column.Type == batch.Boolean {
				values[g] = strconv.FormatInt(column.Ints[i], 10)
			} else {
				values[g] = valueText(column, i)
			}
		}
		s.series[key] = sample{values, now}
	}
}

func (s *gaugeSink) expire(now time.Time) {
	maps.DeleteFunc(s.series, func(_ string, last sample) bool { return s.expiry > 0 && now.Sub(last.at) > s.expiry })
}

func (s *gaugeSink) expose(w http.ResponseWriter) {
	s.mu.Lock()
	s.expire(time.Now())
	series := maps.Clone(s.series)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	out, keys := bufio.NewWriter(w), slices.Sorted(maps.Keys(series))
	for g, gauge := range s.gauges {
		fmt.Fprintf(out, "# TYPE %s gauge\n", gauge.name)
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
	return nil
}

// valueText writes a value that is not NULL as a label or a key. An interval is in seconds.
func valueText(c *batch.Column, i int) string {
	switch c.Type {
	case batch.Boolean:
		return strconv.FormatBool(c.Ints[i] != 0)
	case batch.BigInt:
		return strconv.FormatInt(c.Ints[i], 10)
	case batch.HugeInt:
		return string(c.Wides[i].AppendDigits(nil))
	case batch.Double:
		return strconv.FormatFloat(c.Floats[i], 'g', -1, 64)
	case batch.Timestamp:
		return time.Unix(0, c.Ints[i]).UTC().Format(time.RFC3339Nano)
	case batch.Interval:
		return strconv.FormatFloat(time.Duration(c.Ints[i]).Seconds(), 'g', -1, 64)
	default:
		return string(c.At(i))
	}
}
