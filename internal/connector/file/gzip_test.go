package file_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestZerosAroundGzipMembers(t *testing.T) {
	r := connectortest.NewFolder(t)
	padded := connectortest.Zipped("a\n") + "\x00\x00\x00" + connectortest.Zipped("") + connectortest.Zipped("b") + strings.Repeat("\x00", 100_000)
	r.Add("a.gz", padded)
	r.Open(connectortest.Lines("a.gz")).For(connectortest.Generous).Want("a b")
	r.Host.Stdin = strings.NewReader(padded)
	r.Open(connectortest.Lines("-")).For(connectortest.Generous).Want("a b")
	r.Add("a.gz", "and then this is no gzip")
	for s := r.Open(connectortest.Lines("a.gz")); ; {
		if _, err := s.Next(t.Context()); err != nil {
			if !strings.Contains(err.Error(), "damaged") {
				t.Error(err)
			}
			return
		}
	}
}

func TestFileWithSeveralLinksIsReadOnce(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("b.log", "a\n")
		r.Add("same.log", "a\n")
		r.Must(os.Symlink("b.log", r.Path("a.log")))
		r.Must(os.Link(r.Path("b.log"), r.Path("c.log")))
		r.Open(connectortest.Lines("*.log")).For(time.Second).Want("a a")
		r.Open(connectortest.Followed("*.log")).For(time.Second).Want("a a")
	})
}

func TestLiveGzipRotation(t *testing.T) {
	for how, move := range map[string]func(*connectortest.Node, string){
		"rename":       func(r *connectortest.Node, log string) { r.Rename(log, log+".1") },
		"copytruncate": func(r *connectortest.Node, log string) { r.CopyTruncate(log, log+".1") },
		"compress":     func(r *connectortest.Node, log string) { r.Compress(log, log+".1.gz") },
	} {
		for _, log := range []string{"app.log", "app.log.gz"} {
			for _, pattern := range []string{log, "app*"} {
				for _, stopped := range []bool{false, true} {
					t.Run(fmt.Sprint(how, "/", log, "/", pattern, "/stopped=", stopped), func(t *testing.T) {
						connectortest.InBubble(t, func(r *connectortest.Node) {
							r.Add(log, "")
							s := r.Open(connectortest.Followed(pattern)).For(time.Second)
							for _, part := range []string{connectortest.Zipped("a\nb")[:1], connectortest.Zipped("a\nb")[1:20], connectortest.Zipped("a\nb")[20:], connectortest.Zipped("b\n")} {
								r.Add(log, part)
								r.Touch(log)
								s.For(time.Second)
							}
							if s.For(2 * file.Linger).Want("a bb"); stopped {
								s.Stop()
							}
							r.Add(log, connectortest.Zipped("c\n"))
							time.Sleep(time.Millisecond)
							r.Touch(log)
							move(r, log)
							for _, name := range []string{log + ".1", log + ".1.gz"} {
								_ = os.Chtimes(r.Path(name), time.Time{}, time.Now())
							}
							if r.Add(log, connectortest.Zipped(strings.Repeat("d", 200)+"\n")+connectortest.Zipped("e\n")+connectortest.Zipped("f\n")); stopped {
								s.Resume()
							}
							s.For(3 * file.Linger).Want("a bb c " + strings.Repeat("d", 200) + " e f")
						})
					})
				}
			}
		}
	}
}

func TestLiveGzipHoldsTheWatermark(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl.gz", connectortest.Zipped(connectortest.Event("1", connectortest.Second(1))))
		r.Add("b.jsonl", connectortest.Event("9", connectortest.Second(9)))
		r.Add("b.jsonl.1.gz", connectortest.Zipped(connectortest.Event("0", connectortest.Second(0))))
		s := r.Open(connectortest.Events(0, "path", "*.jsonl*", "follow", "true")).For(3 * file.Linger)
		s.WantWatermark(connectortest.Second(1), connectortest.Second(1))
		r.Add("a.jsonl.gz", connectortest.Zipped(connectortest.Event("5", connectortest.Second(5))))
		s.For(time.Second).WantWatermark(connectortest.Second(5), connectortest.Second(5))
	})
}

// Once they have been read, the first bytes are spoiled: a reader that went back to them would fail.
func TestLiveGzipIsInflatedOnce(t *testing.T) {
	for _, oneMember := range []bool{false, true} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			var out bytes.Buffer
			w := gzip.NewWriter(&out)
			write := func(from, to int) {
				text, _ := connectortest.Numbered(from, to)
				if _, _ = w.Write([]byte(text)); oneMember {
					r.Must(w.Flush())
				} else {
					r.Must(w.Close())
					w.Reset(&out)
				}
				r.Add("a.gz", out.String())
				out.Reset()
			}
			write(0, 5000)
			s := r.Open(connectortest.Followed("a.gz")).For(time.Second)
			opened, err := os.OpenFile(r.Path("a.gz"), os.O_WRONLY, 0)
			r.Must(err)
			defer opened.Close()
			_, err = opened.WriteAt(make([]byte, 100), 20)
			r.Must(err)
			for n := 5000; n < 5010; n += 5 {
				write(n, n+5)
				s.For(2 * file.Linger)
			}
			_, all := connectortest.Numbered(0, 5010)
			s.Want(all)
		})
	}
}

func TestGzipThatArrivesInPieces(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		text, all := connectortest.Numbered(0, 5000)
		archive := connectortest.Zipped(strings.TrimSuffix(text, "\n"))
		r.Add("a.gz", archive[:500])
		s := r.Open(connectortest.Followed("a.gz"))
		for _, part := range []string{archive[500:4000], archive[4000 : len(archive)-3], archive[len(archive)-3:]} {
			s.For(time.Second).Stop()
			s.Resume()
			s.For(time.Second)
			r.Add("a.gz", part)
		}
		s.For(2 * file.Linger).Want(all)
	})
}

func TestCutShortArchiveIsALoss(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		text, _ := connectortest.Numbered(0, 5000)
		r.Add("app.log.1.gz", connectortest.Zipped(text)[:2000])
		r.Must(os.Chtimes(r.Path("app.log.1.gz"), time.Time{}, time.Now().Add(-time.Hour)))
		s := r.Open(connectortest.Followed("app.log*")).For(time.Second)
		if s.WantSaid("cut short"); len(s.Losses) != 1 || len(s.Values) == 0 {
			r.Errorf("read %d rows, and lost %v", len(s.Values), s.Losses)
		}
	})
}

func TestLiveGzipFromTheLatest(t *testing.T) {
	for _, age := range []time.Duration{0, 2 * file.SettleTime} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			r.Add("t.csv.gz", connectortest.Zipped("v\nold\n"))
			r.Must(os.Chtimes(r.Path("t.csv.gz"), time.Time{}, time.Now().Add(-age)))
			source := connectortest.Events(0)
			source.Columns, source.Watermark = source.Columns[:1], nil
			source.Options = spec.Options{"path": "t.csv.gz", "format": "csv", "follow": "true", "start": "latest"}
			s := r.Open(source).For(time.Second)
			s.Stop()
			r.Add("t.csv.gz", connectortest.Zipped("new\n"))
			s.Resume()
			s.For(time.Second).Want("new")
		})
	}
}
