package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// event has what the queries read of a person, an auction or a bid.
type event struct {
	ID, Seller, Auction, Bidder, Price int64
	TS                                 time.Time
}

func (e event) window() int64 { return e.TS.Truncate(10 * time.Second).UnixNano() }

func readEvents(t *testing.T, path string) []event {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var events []event
	for line := range bytes.Lines(text) {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	return events
}

// answers holds, for each script, its rows' integers and times.
type answers map[string][]string

func (a answers) add(script string, values ...int64) {
	a[script] = append(a[script], fmt.Sprint(values))
}

func (a answers) addWindows(bids []event) {
	counts, most, highest := map[[2]int64]int64{}, map[int64]int64{}, map[int64]int64{}
	for _, b := range bids {
		for back := range time.Duration(5) {
			start := b.TS.Truncate(2 * time.Second).Add(-back * 2 * time.Second).UnixNano()
			counts[[2]int64{start, b.Auction}]++
			most[start] = max(most[start], counts[[2]int64{start, b.Auction}])
		}
		highest[b.window()] = max(highest[b.window()], b.Price)
	}
	for key, n := range counts {
		if n == most[key[0]] {
			a.add("q5.sql", key[0], key[1], n)
		}
	}
	for _, b := range bids {
		if b.Price == highest[b.window()] {
			a.add("q7.sql", b.Auction, b.Price, b.Bidder, b.TS.UnixNano())
		}
	}
}

func (a answers) addSessions(bids []event) {
	times := map[int64][]time.Time{}
	for _, b := range bids {
		times[b.Bidder] = append(times[b.Bidder], b.TS)
	}
	for bidder, list := range times {
		for first, i := 0, 0; i < len(list); i++ {
			if end := list[i].Add(10 * time.Second); i+1 == len(list) || list[i+1].After(end) {
				a.add("q11.sql", bidder, int64(i+1-first), list[first].UnixNano(), end.UnixNano())
				first = i + 1
			}
		}
	}
}

func answersFor(people, auctions, bids []event) answers {
	a := answers{}
	for _, b := range bids {
		a.add("q0.sql", b.Auction, b.Bidder, b.Price, b.TS.UnixNano())
		a.add("q1.sql", b.Auction, b.Bidder, int64(0.908*float64(b.Price)), b.TS.UnixNano())
		a.add("q13.sql", b.Auction, b.Bidder, b.Price, b.TS.UnixNano(), b.Auction%sideKeys*7%1000)
		if b.Auction%123 == 0 {
			a.add("q2.sql", b.Auction, b.Price)
		}
	}
	for _, p := range people {
		if slices.ContainsFunc(auctions, func(e event) bool { return e.Seller == p.ID && e.window() == p.window() }) {
			a.add("q8.sql", p.ID, p.window())
		}
	}
	a.addWindows(bids)
	a.addSessions(bids)
	return a
}

// numbersOf returns a row's times and numbers, and the number of a shelf from the lookup table.
func numbersOf(rows *batch.Batch, row int) []int64 {
	var values []int64
	for _, c := range rows.Columns {
		switch {
		case c.Type.IsInt():
			values = append(values, c.Ints[row])
		case c.Type == batch.Double:
			values = append(values, int64(c.Floats[row]))
		case strings.HasPrefix(string(c.At(row)), "shelf-"):
			var shelf int64
			_, _ = fmt.Sscanf(string(c.At(row)), "shelf-%d", &shelf)
			values = append(values, shelf)
		}
	}
	return values
}

func TestTheQueriesGiveWhatPlainLoopsDo(t *testing.T) {
	folder := t.TempDir()
	data := filepath.Join(folder, "data")
	if err := writeFiles(data, config{events: 5000, rate: 50, seed: 1}); err != nil {
		t.Fatal(err)
	}
	want := answersFor(readEvents(t, data+"/person.jsonl"), readEvents(t, data+"/auction.jsonl"), readEvents(t, data+"/bid.jsonl"))
	scripts, _ := filepath.Glob("../q*.sql")
	if len(scripts) != 8 || len(want) != 8 {
		t.Fatalf("%d scripts, of which %d have rows", len(scripts), len(want))
	}
	for _, path := range scripts {
		name, got := filepath.Base(path), answers{}
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			collect := func(rows *batch.Batch) error {
				for row := range rows.Len {
					got.add(name, numbersOf(rows, row)...)
				}
				return nil
			}
			nodes, err := cluster.Start(cluster.Config{
				Overlay: emulate.Single("local"), BaseDir: folder,
				Print: func(string, batch.Schema) func(*batch.Batch) error { return collect },
			})
			if err != nil {
				t.Fatal(err)
			}
			_, err = nodes.Run(t.Context(), apply.Script{File: name, Text: string(text)}, cluster.RunOptions{})
			nodes.Close()
			slices.Sort(got[name])
			if slices.Sort(want[name]); err != nil || !slices.Equal(got[name], want[name]) {
				t.Errorf("%d rows, want %d other ones; error %v", len(got[name]), len(want[name]), err)
			}
		})
	}
}
