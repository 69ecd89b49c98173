package prometheus

import (
	"maps"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// maxSeries bounds the label sets of one sink.
const maxSeries = 100_000

// sample is one row.
type sample struct {
	values []string // by gauge; empty for NULL
	// time is the event time. A sample that has none counts as the latest.
	time    int64
	timed   bool
	arrived time.Time
}

// latestSamples keeps the latest sample of each label set. Of windowed results it keeps only the newest window.
type latestSamples struct {
	windowed bool
	expiry   time.Duration
	// byNode has one entry, unless each node closes its own windows.
	byNode map[string]*sampleSet
	count  int
}

type sampleSet struct {
	window   int64
	byLabels map[string]sample
	// inherited is set while it has only another sink's samples, which give way to those of any window.
	inherited bool
}

func newLatestSamples(windowed bool, expiry time.Duration) latestSamples {
	return latestSamples{windowed: windowed, expiry: expiry, byNode: map[string]*sampleSet{}}
}

func (l *latestSamples) inherit(other *latestSamples) {
	l.byNode, l.count = other.byNode, other.count
	for _, set := range l.byNode {
		set.inherited = true
	}
}

// put reports whether there was no room for the sample, and whether it replaced another of the same window.
func (l *latestSamples) put(node, labels string, s sample) (full, clash bool) {
	set := l.byNode[node]
	if set == nil {
		set = &sampleSet{window: batch.MinTime, byLabels: map[string]sample{}}
		l.byNode[node] = set
	}
	if l.windowed && s.timed && s.time != set.window {
		if s.time < set.window && !set.inherited {
			return false, false
		}
		l.count -= len(set.byLabels)
		set.window, set.byLabels = s.time, map[string]sample{}
	}
	set.inherited = false
	old, known := set.byLabels[labels]
	switch {
	case known && old.timed && s.timed && s.time < old.time && !l.expired(old, s.arrived):
		return false, false
	case !known && l.count >= maxSeries:
		return true, false
	case !known:
		l.count++
	}
	set.byLabels[labels] = s
	return false, known && l.windowed
}

func (l *latestSamples) expired(s sample, now time.Time) bool {
	return l.expiry > 0 && now.Sub(s.arrived) > l.expiry
}

func (l *latestSamples) expire(now time.Time) {
	l.count = 0
	for _, set := range l.byNode {
		maps.DeleteFunc(set.byLabels, func(_ string, s sample) bool { return l.expired(s, now) })
		l.count += len(set.byLabels)
	}
}

func (l *latestSamples) all() map[string]sample {
	all := make(map[string]sample, l.count)
	for _, set := range l.byNode {
		maps.Copy(all, set.byLabels)
	}
	return all
}
