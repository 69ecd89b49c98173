package file_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/file"
)

// rotator rotates app.log by number and keeps three generations. It gives the files times a millisecond apart.
type rotator struct {
	*connectortest.Node
	move   func(r *connectortest.Node, from, to string)
	suffix string
	rounds int
}

func rotators(t *testing.T, test func(*rotator)) {
	for name, ro := range map[string]rotator{
		"rename":       {move: (*connectortest.Node).Rename},
		"copytruncate": {move: (*connectortest.Node).CopyTruncate},
		"compress":     {move: (*connectortest.Node).Compress, suffix: ".gz"},
	} {
		t.Run(name, func(t *testing.T) {
			connectortest.InBubble(t, func(r *connectortest.Node) {
				ro.Node = r
				test(&ro)
			})
		})
	}
}

// round logs the next number, and rotates.
func (r *rotator) round() {
	r.rounds++
	r.Add("app.log", fmt.Sprintln(r.rounds))
	name := func(n int) string { return fmt.Sprint("app.log.", n, r.suffix) }
	_ = os.Remove(r.Path(name(3)))
	for n := 2; n > 0; n-- {
		_ = os.Rename(r.Path(name(n)), r.Path(name(n+1)))
	}
	r.move(r.Node, "app.log", name(1))
	r.Touch(name(1))
	r.Add("app.log", "")
	r.Touch("app.log")
}

// wantTruth checks that the rounds were read in order, and that a loss was reported if and only if one is missing.
func (r *rotator) wantTruth(s *connectortest.Query, missing bool) {
	r.Helper()
	got := slices.DeleteFunc(slices.Clone(s.Values), func(v string) bool { return v == "first" })
	if !slices.IsSorted(got) || len(slices.Compact(got)) != len(got) || len(got) < min(3, r.rounds) ||
		len(got) < r.rounds != missing || len(s.Losses) > 0 != missing || !missing && len(s.Said) > 0 {
		r.Fatalf("of %d rounds read %v; lost %v, said %q", r.rounds, got, s.Losses, s.Said)
	}
}

func TestRotatedAwayWhileHeldBack(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		for _, rounds := range []int{3, 4, 9} {
			t.Run(fmt.Sprint(pattern, "/", rounds), func(t *testing.T) {
				rotators(t, func(r *rotator) {
					r.Add("app.log", "first\n")
					s := r.Open(connectortest.Followed(pattern)).For(time.Second)
					for range rounds {
						r.round()
						time.Sleep(2 * file.Linger)
					}
					// The first file may still be open, and then deleting it costs nothing.
					s.For(time.Second)
					r.wantTruth(s, rounds == 9 || rounds == 4 && !slices.Contains(s.Values, "1"))
				})
			})
		}
	}
}

func TestRotatedAwayBetweenTwoLooks(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		for _, empty := range []bool{false, true} {
			for _, rounds := range []int{2, 8} {
				t.Run(fmt.Sprint("stopped=", stopped, "/empty=", empty, "/", rounds), func(t *testing.T) {
					rotators(t, func(r *rotator) {
						r.Add("app.log", "first\n")
						s := r.Open(connectortest.Followed("app.log")).For(time.Second)
						if empty {
							r.round()
							s.For(3 * file.Linger)
						}
						if stopped {
							s.Stop()
						}
						time.Sleep(2 * file.StampLag)
						for range rounds {
							r.round()
						}
						if stopped {
							s.Resume()
						}
						r.wantTruth(s.For(time.Second), rounds == 8)
					})
				})
			}
		}
	}
}

func TestLossOutlastsAStopBeforeItIsHandedOn(t *testing.T) {
	rotators(t, func(r *rotator) {
		r.Add("app.log", "first\n")
		s := r.Open(connectortest.Followed("app.log")).For(time.Second)
		s.Stop()
		for range 8 {
			r.round()
		}
		s.Resume()
		s.Stop()
		s.Resume()
		r.wantTruth(s.For(time.Second), true)
		s.Stop()
		s.Resume()
		if s.For(time.Second); len(s.Losses) != 1 {
			r.Errorf("lost %v", s.Losses)
		}
	})
}

func TestMissingNumberIsALoss(t *testing.T) {
	rotators(t, func(r *rotator) {
		r.Add("app.log", "first\n")
		s := r.Open(connectortest.Followed("app.log")).For(time.Second)
		s.Stop()
		for range 3 {
			r.round()
		}
		r.Remove("app.log.2" + r.suffix)
		s.Resume()
		if s.For(time.Second).WantValues("first 1 3"); len(s.Losses) != 1 {
			r.Errorf("lost %v", s.Losses)
		}
	})
}

func TestDatedFilesDeletedWhileStopped(t *testing.T) {
	for _, gone := range [][]string{{"app-01.log"}, {"app-01.log", "app-02.log"}} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			for i, name := range []string{"app-01.log", "app-02.log"} {
				r.Add(name, "old\n")
				r.Must(os.Chtimes(r.Path(name), time.Time{}, time.Now().Add(time.Duration(i-3)*file.SettleTime)))
			}
			s := r.Open(connectortest.Followed("app-*.log")).For(time.Second)
			s.Stop()
			r.Add("app-09.log", "new\n")
			r.Touch("app-09.log")
			for _, name := range gone {
				r.Remove(name)
			}
			s.Resume()
			if s.For(time.Second).WantValues("old old new"); len(s.Losses) != len(gone)-1 {
				r.Errorf("without %v, lost %v", gone, s.Losses)
			}
		})
	}
}

// Each list of names is the oldest first. The first was there before the reader, and the second is the log as last seen.
func TestGenerationsAreReadInOrderWhateverTheirNames(t *testing.T) {
	for _, names := range []string{
		"app.4.log.gz app.3.log.gz app.2.log.gz app.1.log.gz",
		"app.11.log.gz app.10.log.gz app.9.log.gz app.8.log",
		"app-1.log.gz app-2.log.gz app-3.log.gz app-4.log.gz",
		"app.log.2026-01-01.8.gz app.log.2026-01-01.9.gz app.log.2026-01-01.10.gz app.log.2026-01-02.0.gz",
		"app.log-30122026.gz app.log-31122026.gz app.log-01012027.gz app.log-02012027",
		"app.log-01022026.gz app.log-02022026.gz app.log-01032026.gz app.log-02032026",
		"app-20251231.log.gz app-20260101.log.gz app-20260102.log.gz app-20260103.log",
		"app-2026-01-01T09-59-59.000.log.gz app-2026-01-01T10-00-00.000.log.gz app-2026-01-01T11-00-00.000.log.gz app-2026-01-02T01-00-00.000.log",
	} {
		for _, first := range []string{"a", ""} {
			t.Run(names+"/"+first, func(t *testing.T) {
				connectortest.InBubble(t, func(r *connectortest.Node) {
					rotate := func(text, name string) {
						if r.Add("app.log", text); strings.HasSuffix(name, ".gz") {
							r.Compress("app.log", name)
						} else {
							r.Rename("app.log", name)
						}
						r.Touch(name)
					}
					names := strings.Fields(names)
					rotate("old\n", names[0])
					time.Sleep(time.Second)
					if r.Add("app.log", ""); first != "" {
						r.Add("app.log", first+"\n")
					}
					r.Touch("app.log")
					s := r.Open(connectortest.Followed("app.log")).For(time.Second)
					s.Stop()
					for i, name := range names[1:] {
						rotate(fmt.Sprintln(i), name)
					}
					r.Add("app.log", "last\n")
					s.Resume()
					s.For(time.Second).Want(strings.TrimSpace(first + " 0 1 2 last"))
				})
			})
		}
	}
}

func TestGenerationThatIsCompressedLateIsNotReadAgain(t *testing.T) {
	for _, names := range [][2]string{{"app.log.2.gz", "app.log.1"}, {"app.log-31122026.gz", "app.log-01012027"}, {"app.log-01022026.gz", "app.log-02012026"}} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			r.Add("app.log", "a\n")
			s := r.Open(connectortest.Followed("app.log")).For(time.Second)
			s.Stop()
			r.Rename("app.log", names[1])
			r.Add(names[0], connectortest.Zipped("old\n"))
			r.Touch(names[0])
			r.Add("app.log", "b\n")
			s.Resume()
			s.For(time.Second).Want("a b")
		})
	}
}
