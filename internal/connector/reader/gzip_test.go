package reader

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weirstream/weir/internal/engine/spec"
)

func TestZerosAroundGzipMembers(t *testing.T) {
	r := newRig(t)
	padded := zipped("a\n") + "\x00\x00\x00" + zipped("") + zipped("b") + strings.Repeat("\x00", 100_000)
	r.add("a.gz", padded)
	r.open(lines("a.gz")).run(generous).want("a b")
	r.host.Stdin = strings.NewReader(padded)
	r.open(lines("-")).run(generous).want("a b")
	r.add("a.gz", "and then this is no gzip")
	for s := r.open(lines("a.gz")); ; {
		if _, err := s.Next(t.Context()); err != nil {
			if !strings.Contains(err.Error(), "damaged") {
				t.Error(err)
			}
			return
		}
	}
}

func TestFileWithSeveralLinksIsReadOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("b.log", "a\n")
		r.add("same.log", "a\n")
		r.must(os.Symlink("b.log", r.path("a.log")))
		r.must(os.Link(r.path("b.log"), r.path("c.log")))
		r.open(lines("*.log")).run(time.Second).want("a a")
		r.open(followed("*.log")).run(time.Second).want("a a")
	})
}

func TestLiveGzipRotation(t *testing.T) {
	for how, move := range map[string]func(*rig, string){
		"rename":       func(r *rig, log string) { r.rename(log, log+".1") },
		"copytruncate": func(r *rig, log string) { r.copyTruncate(log, log+".1") },
		"compress":     func(r *rig, log string) { r.compress(log, log+".1.gz") },
	} {
		for _, log := range []string{"app.log", "app.log.gz"} {
			for _, pattern := range []string{log, "app*"} {
				for _, stopped := range []bool{false, true} {
					t.Run(fmt.Sprint(how, "/", log, "/", pattern, "/stopped=", stopped), func(t *testing.T) {
						inBubble(t, func(r *rig) {
							r.add(log, "")
							s := r.open(followed(pattern)).run(time.Second)
							for _, part := range []string{zipped("a\nb")[:1], zipped("a\nb")[1:20], zipped("a\nb")[20:], zipped("b\n")} {
								r.add(log, part)
								r.touch(log)
								s.run(time.Second)
							}
							if s.run(2 * linger).want("a bb"); stopped {
								s.stop()
							}
							r.add(log, zipped("c\n"))
							time.Sleep(time.Millisecond)
							r.touch(log)
							move(r, log)
							for _, name := range []string{log + ".1", log + ".1.gz"} {
								_ = os.Chtimes(r.path(name), time.Time{}, time.Now())
							}
							if r.add(log, zipped(strings.Repeat("d", 200)+"\n")+zipped("e\n")+zipped("f\n")); stopped {
								s.start()
							}
							s.run(3 * linger).want("a bb c " + strings.Repeat("d", 200) + " e f")
						})
					})
				}
			}
		}
	}
}

func TestLiveGzipHoldsTheWatermark(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl.gz", zipped(event("1", second(1))))
		r.add("b.jsonl", event("9", second(9)))
		r.add("b.jsonl.1.gz", zipped(event("0", second(0))))
		s := r.open(events(0, "path", "*.jsonl*", "follow", "true")).run(3 * linger)
		s.wantWatermark(second(1), second(1))
		r.add("a.jsonl.gz", zipped(event("5", second(5))))
		s.run(time.Second).wantWatermark(second(5), second(5))
	})
}

// Once they have been read, the first bytes are spoiled: a reader that went back to them would fail.
func TestLiveGzipIsInflatedOnce(t *testing.T) {
	for _, oneMember := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			var out bytes.Buffer
			w := gzip.NewWriter(&out)
			write := func(from, to int) {
				text, _ := numbered(from, to)
				if _, _ = w.Write([]byte(text)); oneMember {
					r.must(w.Flush())
				} else {
					r.must(w.Close())
					w.Reset(&out)
				}
				r.add("a.gz", out.String())
				out.Reset()
			}
			write(0, 5000)
			s := r.open(followed("a.gz")).run(time.Second)
			file, err := os.OpenFile(r.path("a.gz"), os.O_WRONLY, 0)
			r.must(err)
			defer file.Close()
			_, err = file.WriteAt(make([]byte, 100), 20)
			r.must(err)
			for n := 5000; n < 5010; n += 5 {
				write(n, n+5)
				s.run(2 * linger)
			}
			_, all := numbered(0, 5010)
			s.want(all)
		})
	}
}

func TestGzipThatArrivesInPieces(t *testing.T) {
	inBubble(t, func(r *rig) {
		text, all := numbered(0, 5000)
		archive := zipped(strings.TrimSuffix(text, "\n"))
		r.add("a.gz", archive[:500])
		s := r.open(followed("a.gz"))
		for _, part := range []string{archive[500:4000], archive[4000 : len(archive)-3], archive[len(archive)-3:]} {
			s.run(time.Second).stop()
			s.start()
			s.run(time.Second)
			r.add("a.gz", part)
		}
		s.run(2 * linger).want(all)
	})
}

func TestCutShortArchiveIsALoss(t *testing.T) {
	inBubble(t, func(r *rig) {
		text, _ := numbered(0, 5000)
		r.add("app.log.1.gz", zipped(text)[:2000])
		r.must(os.Chtimes(r.path("app.log.1.gz"), time.Time{}, time.Now().Add(-time.Hour)))
		s := r.open(followed("app.log*")).run(time.Second)
		if s.wantSaid("cut short"); len(s.losses) != 1 || len(s.values) == 0 {
			r.Errorf("read %d rows, and lost %v", len(s.values), s.losses)
		}
	})
}

func TestLiveGzipFromTheLatest(t *testing.T) {
	for _, age := range []time.Duration{0, 2 * settleTime} {
		inBubble(t, func(r *rig) {
			r.add("t.csv.gz", zipped("v\nold\n"))
			r.must(os.Chtimes(r.path("t.csv.gz"), time.Time{}, time.Now().Add(-age)))
			source := events(0)
			source.Columns, source.Watermark = source.Columns[:1], nil
			source.Options = spec.Options{"path": "t.csv.gz", "format": "csv", "follow": "true", "start": "latest"}
			s := r.open(source).run(time.Second)
			s.stop()
			r.add("t.csv.gz", zipped("new\n"))
			s.start()
			s.run(time.Second).want("new")
		})
	}
}
