package link

import (
	"cmp"
	"slices"
	"time"
)

const (
	maxCounters = 1 << 14
	// retireAfter is how long a query's counter outlasts its last byte, once the query is said to have ended.
	retireAfter = time.Minute
)

// Traffic counts the bytes of one query's messages sent to one neighbour.
type Traffic struct {
	Query, To string // Query is empty for the sum of those that were retired
	Bytes     int64
	Relayed   bool // this node was only a relay
}

type counter struct {
	bytes  int64
	usedAt time.Time
}

func (c *core) count(now time.Time, key Traffic, bytes int64) {
	if _, known := c.traffic[key]; !known && len(c.traffic) >= maxCounters {
		key.Query = ""
	}
	if bytes > 0 {
		c.traffic[key] = counter{c.traffic[key].bytes + bytes, now}
	}
}

// Retire adds up the counters of queries that have ended, so that the list does not grow with every query ever run.
func (e *Endpoint) Retire(ended func(query string) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for key, c := range e.core.traffic {
		if key.Query != "" && now.Sub(c.usedAt) > retireAfter && ended(key.Query) {
			delete(e.core.traffic, key)
			e.core.count(now, Traffic{To: key.To, Relayed: key.Relayed}, c.bytes)
		}
	}
}

// Traffic lists what this node has sent since it started, its relaying included, in a fixed order.
func (e *Endpoint) Traffic() []Traffic {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []Traffic
	for t, c := range e.core.traffic {
		t.Bytes = c.bytes
		all = append(all, t)
	}
	slices.SortFunc(all, func(a, b Traffic) int {
		return cmp.Or(cmp.Compare(a.Query, b.Query), cmp.Compare(a.To, b.To), cmp.Compare(a.Bytes, b.Bytes))
	})
	return all
}
