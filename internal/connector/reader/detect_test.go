package reader_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestTheTotalOfALongTableIsNoRow(t *testing.T) {
	rows := strings.Repeat("a,x,1\r\n", reader.BlockSize/4)
	for input, rejected := range map[string]int{
		rows + "Total,,65536\r\n,,\r\n": 1, rows + "Total,oil,5\r\n": 0, rows + "Total,,5\r\nb,x,1\r\n": 0, "Total,,5\r\n" + rows + "Total,,5\r\n": 0,
	} {
		r := connectortest.NewFolder(t)
		r.Add("a.csv", "k,kind,n\r\n"+input)
		s := r.Open(r.Detect("path", "a.csv").Source)
		for s.Step(r.Context()) {
		}
		if len(s.Rejects) != rejected || len(s.Values) < reader.BlockSize/4 {
			t.Errorf("…%q: %d rows, and rejected %v", input[len(input)-30:], len(s.Values), s.Rejects)
		}
	}
}

func TestANodeWithNoValuesWidensNothing(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("empty.csv", "k,v\nx,-\n")
	r.Add("full.csv", "k,v\nx,9\n")
	empty, full := r.Detect("path", "empty.csv"), r.Detect("path", "full.csv")
	for _, pair := range [][2]reader.Detection{{empty, full}, {full, empty}} {
		wide, err := reader.Widen(pair[0], pair[1])
		r.Must(err)
		r.WantColumns(wide, "[{k TEXT} {v BIGINT}]")
	}
}

func TestANodeWithNoInputYetTakesAnothersFormat(t *testing.T) {
	columns := batch.Schema{{Name: "v", Type: batch.BigInt}}
	blank, full := reader.Detection{Source: spec.Source{Columns: columns}}, reader.Detection{Source: spec.Source{Columns: columns, Options: connectortest.Options("format", "csv")}}
	for _, pair := range [][2]reader.Detection{{blank, full}, {full, blank}} {
		if wide, err := reader.Widen(pair[0], pair[1]); err != nil || wide.Source.Options["format"] != "csv" {
			t.Error(wide, err)
		}
	}
}

func TestEndlessInputWarnsOfNewKeysAndMisfits(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", "{\"n\":1}\n")
		s := r.Open(r.Detect("path", "a.jsonl", "follow", "true").Source)
		r.Add("a.jsonl", "{\"n\":\"-\"}\n")
		if s.For(time.Minute); len(s.Said) > 0 {
			r.Fatalf("said %q", s.Said)
		}
		for range 8 {
			r.Add("a.jsonl", "{\"n\":2,\"error\":\"x\"}\n{\"n\":2.5}\n")
			s.For(10 * time.Second)
		}
		s.WantSaid("new key, error,")
		if s.WantSaid("column n of s was detected as BIGINT"); len(s.Said) != 4 {
			r.Errorf("want each once a minute, and said %q", s.Said)
		}
	})
}

func TestALaterHeaderHoldsAcrossBlocksAndRestarts(t *testing.T) {
	r := connectortest.NewFolder(t)
	const rows = 2 * reader.BlockSize / 100
	pad := strings.Repeat("x", 100)
	r.Add("a.csv", "n,pad\n"+strings.Repeat("1,"+pad+"\n", rows)+"pad,n\n"+strings.Repeat(pad+",2\n", 3*rows))
	found := r.Detect("path", "a.csv")
	r.WantColumns(found, "[{n BIGINT} {pad TEXT}]")
	s := r.Open(found.Source)
	for len(s.Values) <= 2*rows && s.Step(r.Context()) {
	}
	if len(s.Values) == 4*rows {
		t.Fatal("no row is left for after the restart")
	}
	s.Stop()
	s.Resume()
	for s.Step(r.Context()) {
	}
	s.Want(strings.TrimSpace(strings.Repeat("1 ", rows) + strings.Repeat("2 ", 3*rows)))
}

func TestStartingAtTheEndTakesTheLatestHeader(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "#Fields: a b\n1 2\n#Fields: b a\n3 4\n")
		s := r.Open(spec.Source{
			Columns: batch.Schema{{Name: "a", Type: batch.Text}}, Options: connectortest.Options("path", "a.log", "format", "w3c", "follow", "true", "start", "latest"),
		})
		r.Add("a.log", "5 6\n")
		s.For(time.Minute).Want("6")
	})
}

func TestMultilineInAFollowedFile(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "one\n 1\ntwo\n 1\n")
		source := connectortest.Followed("a.log", "multiline", "true", "multiline_timeout", "3s")
		s, other := r.Open(source), r.OpenAs("other", source)
		s.For(2 * time.Second).Want("one\n 1")
		s.Stop()
		r.Add("a.log", " 2\n")
		s.Resume()
		s.For(2 * time.Second).Want("one\n 1")
		r.Add("a.log", " 3\nthr")
		s.For(2 * time.Second).Want("one\n 1")
		s.For(3 * time.Second).Want("one\n 1 two\n 1\n 2\n 3")
		r.Add("a.log", "ee\n 1\n")
		s.For(2 * time.Second)
		r.Rename("a.log", "a.log.1")
		r.Add("a.log", "four\n")
		s.For(time.Minute).Want("one\n 1 two\n 1\n 2\n 3 three\n 1 four")
		other.For(time.Minute).Want("one\n 1 two\n 1\n 2\n 3 three\n 1 four")
	})
}
