package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	payloadBytes = 150 // of entropy in a row, so that compression cannot hide it
	writeEvery   = 20 * time.Millisecond
	heapSamples  = 6
	warmUp       = 4 * time.Second // for the nodes to find their relays
)

// trace is what reached hq in each second of a run.
type trace struct {
	mu          sync.Mutex
	start       time.Time
	rows        map[string][]float64
	lags        []time.Duration // the worst of each second
	heap        []float64
	bytesPerRow float64
}

func (t *trace) take(query string, rows *batch.Batch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if second := int(now.Sub(t.start).Seconds()); rows.Len > 0 && second < len(t.lags) {
		t.rows[query][second] += float64(rows.Len)
		t.lags[second] = max(t.lags[second], now.Sub(time.UnixMicro(slices.Min(rows.Columns[0].Ints))))
	}
	return nil
}

// start runs a script on an overlay, whose drained nodes take no work from others, and gives take the results.
func start(ctx context.Context, overlay, dir string, drained []string, script string, take func(query string, rows *batch.Batch) error) (*cluster.Cluster, error) {
	parsed, err := emulate.ParseOverlay("overlay", []byte(overlay), nil)
	if err != nil {
		return nil, err
	}
	c, err := cluster.Start(cluster.Config{Overlay: parsed, BaseDir: dir, Print: func(query string, _ batch.Schema) func(*batch.Batch) error {
		return func(rows *batch.Batch) error { return take(query, rows) }
	}})
	if err != nil {
		return nil, err
	}
	for _, name := range drained {
		err = errors.Join(err, c.First().Drain(ctx, name))
	}
	if err == nil {
		_, err = c.Apply(ctx, apply.Script{Text: script}, apply.Options{OneRun: true})
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

// replay runs queries on real nodes, while it appends rows to the files that they follow.
func replay(ctx context.Context, s scenario, p policy) (*trace, error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	seconds := int(s.length.Seconds())
	t, files := &trace{rows: map[string][]float64{}, lags: make([]time.Duration, seconds)}, map[string]*os.File{}
	for _, q := range s.queries {
		if files[q.name], err = os.Create(filepath.Join(dir, q.name+".jsonl")); err != nil {
			return nil, err
		}
		defer files[q.name].Close()
		t.rows[q.name] = make([]float64, seconds)
	}
	c, err := start(ctx, s.overlay, dir, s.drained, p.script(s.queries), t.take)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	time.Sleep(warmUp)
	if err := t.write(ctx, c, files, s); err != nil {
		return nil, err
	}
	t.measureRows(c.Status())
	return t, nil
}

func (t *trace) write(ctx context.Context, c *cluster.Cluster, files map[string]*os.File, s scenario) error {
	t.mu.Lock()
	t.start = time.Now()
	t.mu.Unlock()
	random, owed, payload := rand.NewChaCha8([32]byte{}), map[string]float64{}, make([]byte, payloadBytes)
	var lines []byte
	for at := time.Duration(0); at < s.length && ctx.Err() == nil; at += writeEvery {
		time.Sleep(time.Until(t.start.Add(at)))
		if at > 0 && (at == s.shrinkAt || at == s.growAt) {
			c.Net.Apply(emulate.Event{Between: [2]string{"west", "hq"}, Bandwidth: s.capacities(at)["link west"]})
		}
		if (at+writeEvery)%(s.length/heapSamples) == 0 {
			t.heap = append(t.heap, liveHeap())
		}
		for _, q := range s.queries {
			lines = lines[:0]
			for owed[q.name] += s.offered(q, at) * writeEvery.Seconds(); owed[q.name] >= 1; owed[q.name]-- {
				_, _ = random.Read(payload)
				lines = fmt.Appendf(lines, `{"written":%d,"payload":"%s"}`+"\n", time.Now().UnixMicro(), base64.StdEncoding.EncodeToString(payload))
			}
			if _, err := files[q.name].Write(lines); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// measureRows finds what a row takes on a link, after compression.
func (t *trace) measureRows(document status.Document) {
	var bytes, rows int64
	for _, l := range document.Links {
		if l.To == "hq" {
			bytes += l.Bytes
		}
	}
	for _, q := range document.Queries {
		rows += q.Rows.Emitted
	}
	t.bytesPerRow = float64(bytes) / float64(max(rows, 1))
}

// liveHeap returns the live bytes of all nodes as of the last collection, since forcing one would hold them up.
func liveHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}
