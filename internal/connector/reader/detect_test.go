package reader

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (r *rig) detect(more ...string) Detection {
	r.Helper()
	source, err := Check(spec.Source{Name: "s", Options: options(more...)}, Defaults{})
	r.must(err)
	found, err := r.hub.Detect(r.Context(), source)
	r.must(err)
	return found
}

func (r *rig) wantColumns(found Detection, want string) {
	r.Helper()
	if got := fmt.Sprint(found.Source.Columns); got != want {
		r.Errorf("detected %s, want %s", got, want)
	}
}

func TestWhatComesLateInFiniteInputCounts(t *testing.T) {
	const want = "[{a DOUBLE} {b TEXT} {pad TEXT} {c BOOLEAN}]"
	r := newRig(t)
	row := `{"a":1,"b":2,"pad":"` + strings.Repeat("x", 1000) + "\"}\n"
	text := strings.Repeat(row, 2*pipeSize/len(row)) + `{"a":0.5,"b":"007","c":true}`
	r.host.Stdin = strings.NewReader(text)
	r.wantColumns(r.detect("path", "-"), want)
	r.add("large.jsonl", text[len(row)*(pipeSize/len(row)):])
	r.wantColumns(r.detect("path", "large.jsonl"), want)
	for i := range 100 {
		r.add(fmt.Sprintf("%03d.csv", i), map[int]string{1: "a,b\n", 2: "a\n\"\"\n", 50: "a,c\n0.5,x\n", 51: "a\n1\n"}[i])
	}
	r.wantColumns(r.detect("path", "*.csv"), "[{a DOUBLE} {b TEXT} {c TEXT}]")
}

func TestTheTotalOfALongTableIsNoRow(t *testing.T) {
	rows := strings.Repeat("a,x,1\r\n", blockSize/4)
	for input, rejected := range map[string]int{
		rows + "Total,,65536\r\n,,\r\n": 1, rows + "Total,oil,5\r\n": 0, rows + "Total,,5\r\nb,x,1\r\n": 0, "Total,,5\r\n" + rows + "Total,,5\r\n": 0,
	} {
		r := newRig(t)
		r.add("a.csv", "k,kind,n\r\n"+input)
		s := r.open(r.detect("path", "a.csv").Source)
		for s.next(r.Context()) {
		}
		if len(s.rejects) != rejected || len(s.values) < blockSize/4 {
			t.Errorf("…%q: %d rows, and rejected %v", input[len(input)-30:], len(s.values), s.rejects)
		}
	}
}

func TestANodeWithNoValuesWidensNothing(t *testing.T) {
	r := newRig(t)
	r.add("empty.csv", "k,v\nx,-\n")
	r.add("full.csv", "k,v\nx,9\n")
	empty, full := r.detect("path", "empty.csv"), r.detect("path", "full.csv")
	older := Detection{Source: full.Source}
	for _, pair := range [][2]Detection{{empty, full}, {full, empty}, {empty, older}} {
		wide, err := Widen(pair[0], pair[1])
		r.must(err)
		r.wantColumns(wide, "[{k TEXT} {v BIGINT}]")
	}
}

func TestANodeWithNoInputYetTakesAnothersFormat(t *testing.T) {
	columns := batch.Schema{{Name: "v", Type: batch.BigInt}}
	blank, full := Detection{Source: spec.Source{Columns: columns}}, Detection{Source: spec.Source{Columns: columns, Options: options("format", "csv")}}
	for _, pair := range [][2]Detection{{blank, full}, {full, blank}} {
		if wide, err := Widen(pair[0], pair[1]); err != nil || wide.Source.Options["format"] != "csv" {
			t.Error(wide, err)
		}
	}
}

func TestDetectionDoesNotWaitForAPipeThatHasNoEnd(t *testing.T) {
	inBubble(t, func(r *rig) {
		in, out := io.Pipe()
		r.host.Stdin = in
		go func() {
			defer out.Close()
			_, _ = io.WriteString(out, "{\"n\":1}\n")
			time.Sleep(500 * time.Millisecond)
			_, _ = io.WriteString(out, "{\"n\":2,\"soon\":1}\n")
			time.Sleep(time.Hour)
			_, _ = io.WriteString(out, "{\"n\":3,\"late\":1}\n")
		}()
		found := r.detect("path", "-")
		r.wantColumns(found, "[{n BIGINT} {soon BIGINT}]")
		s := r.open(found.Source).run(2 * time.Hour)
		s.want("1 2 3")
		s.wantSaid("new key, late,")
	})
}

func TestEndlessInputWarnsOfNewKeysAndMisfits(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", "{\"n\":1}\n")
		s := r.open(r.detect("path", "a.jsonl", "follow", "true").Source)
		r.add("a.jsonl", "{\"n\":\"-\"}\n")
		if s.run(time.Minute); len(s.said) > 0 {
			r.Fatalf("said %q", s.said)
		}
		for range 8 {
			r.add("a.jsonl", "{\"n\":2,\"error\":\"x\"}\n{\"n\":2.5}\n")
			s.run(10 * time.Second)
		}
		s.wantSaid("new key, error,")
		if s.wantSaid("column n of s was detected as BIGINT"); len(s.said) != 4 {
			r.Errorf("want each once a minute, and said %q", s.said)
		}
	})
}

func TestALaterHeaderHoldsAcrossBlocksAndRestarts(t *testing.T) {
	r := newRig(t)
	const rows = 2 * blockSize / 100
	pad := strings.Repeat("x", 100)
	r.add("a.csv", "n,pad\n"+strings.Repeat("1,"+pad+"\n", rows)+"pad,n\n"+strings.Repeat(pad+",2\n", 3*rows))
	found := r.detect("path", "a.csv")
	r.wantColumns(found, "[{n BIGINT} {pad TEXT}]")
	s := r.open(found.Source)
	for len(s.values) <= 2*rows && s.next(r.Context()) {
	}
	if len(s.values) == 4*rows {
		t.Fatal("no row is left for after the restart")
	}
	s.stop()
	s.start()
	for s.next(r.Context()) {
	}
	s.want(strings.TrimSpace(strings.Repeat("1 ", rows) + strings.Repeat("2 ", 3*rows)))
}

func TestStartingAtTheEndTakesTheLatestHeader(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "#Fields: a b\n1 2\n#Fields: b a\n3 4\n")
		s := r.open(spec.Source{
			Columns: batch.Schema{{Name: "a", Type: batch.Text}}, Options: options("path", "a.log", "format", "w3c", "follow", "true", "start", "latest"),
		})
		r.add("a.log", "5 6\n")
		s.run(time.Minute).want("6")
	})
}

func TestMultilineInAFollowedFile(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "one\n 1\ntwo\n 1\n")
		source := followed("a.log", "multiline", "true", "multiline_timeout", "3s")
		s, other := r.open(source), r.openAs("other", source)
		s.run(2 * time.Second).want("one\n 1")
		s.stop()
		r.add("a.log", " 2\n")
		s.start()
		s.run(2 * time.Second).want("one\n 1")
		r.add("a.log", " 3\nthr")
		s.run(2 * time.Second).want("one\n 1")
		s.run(3 * time.Second).want("one\n 1 two\n 1\n 2\n 3")
		r.add("a.log", "ee\n 1\n")
		s.run(2 * time.Second)
		r.rename("a.log", "a.log.1")
		r.add("a.log", "four\n")
		s.run(time.Minute).want("one\n 1 two\n 1\n 2\n 3 three\n 1 four")
		other.run(time.Minute).want("one\n 1 two\n 1\n 2\n 3 three\n 1 four")
	})
}

func TestTheLastEventOfAQuietPipeComesOut(t *testing.T) {
	inBubble(t, func(r *rig) {
		in, out := io.Pipe()
		defer out.Close()
		r.host.Stdin = in
		s := r.open(lines("-", "multiline", "true"))
		_, _ = io.WriteString(out, "a\n b\n")
		s.run(900 * time.Millisecond).want("")
		s.run(200 * time.Millisecond).want("a\n b")
	})
}
