package reader

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// rotator rotates app.log by number and keeps three generations. It gives the files times a millisecond apart.
type rotator struct {
	*rig
	move   func(r *rig, from, to string)
	suffix string
	rounds int
}

func rotators(t *testing.T, test func(*rotator)) {
	for name, ro := range map[string]rotator{
		"rename":       {move: (*rig).rename},
		"copytruncate": {move: (*rig).copyTruncate},
		"compress":     {move: (*rig).compress, suffix: ".gz"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				ro.rig = r
				test(&ro)
			})
		})
	}
}

func (r *rig) touch(name string) {
	time.Sleep(time.Millisecond)
	r.must(os.Chtimes(r.path(name), time.Time{}, time.Now()))
}

// round logs the next number, and rotates.
func (r *rotator) round() {
	r.rounds++
	r.add("app.log", fmt.Sprintln(r.rounds))
	name := func(n int) string { return fmt.Sprint("app.log.", n, r.suffix) }
	_ = os.Remove(r.path(name(3)))
	for n := 2; n > 0; n-- {
		_ = os.Rename(r.path(name(n)), r.path(name(n+1)))
	}
	r.move(r.rig, "app.log", name(1))
	r.touch(name(1))
	r.add("app.log", "")
	r.touch("app.log")
}

// wantTruth checks that the rounds were read in order, and that a loss was reported if and only if one is missing.
func (r *rotator) wantTruth(s *tap, missing bool) {
	r.Helper()
	got := slices.DeleteFunc(slices.Clone(s.values), func(v string) bool { return v == "first" })
	if !slices.IsSorted(got) || len(slices.Compact(got)) != len(got) || len(got) < min(3, r.rounds) ||
		len(got) < r.rounds != missing || len(s.losses) > 0 != missing || !missing && len(s.said) > 0 {
		r.Fatalf("of %d rounds read %v; lost %v, said %q", r.rounds, got, s.losses, s.said)
	}
}

func TestRotatedAwayWhileHeldBack(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		for _, rounds := range []int{3, 4, 9} {
			t.Run(fmt.Sprint(pattern, "/", rounds), func(t *testing.T) {
				rotators(t, func(r *rotator) {
					r.add("app.log", "first\n")
					s := r.open(followed(pattern)).run(time.Second)
					for range rounds {
						r.round()
						time.Sleep(2 * linger)
					}
					// The first file may still be open, and then deleting it costs nothing.
					s.run(time.Second)
					r.wantTruth(s, rounds == 9 || rounds == 4 && !slices.Contains(s.values, "1"))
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
						r.add("app.log", "first\n")
						s := r.open(followed("app.log")).run(time.Second)
						if empty {
							r.round()
							s.run(3 * linger)
						}
						if stopped {
							s.stop()
						}
						time.Sleep(2 * stampLag)
						for range rounds {
							r.round()
						}
						if stopped {
							s.start()
						}
						r.wantTruth(s.run(time.Second), rounds == 8)
					})
				})
			}
		}
	}
}

func TestLossOutlastsAStopBeforeItIsHandedOn(t *testing.T) {
	rotators(t, func(r *rotator) {
		r.add("app.log", "first\n")
		s := r.open(followed("app.log")).run(time.Second)
		s.stop()
		for range 8 {
			r.round()
		}
		s.start()
		s.stop()
		s.start()
		r.wantTruth(s.run(time.Second), true)
		s.stop()
		s.start()
		if s.run(time.Second); len(s.losses) != 1 {
			r.Errorf("lost %v", s.losses)
		}
	})
}

func TestMissingNumberIsALoss(t *testing.T) {
	rotators(t, func(r *rotator) {
		r.add("app.log", "first\n")
		s := r.open(followed("app.log")).run(time.Second)
		s.stop()
		for range 3 {
			r.round()
		}
		r.remove("app.log.2" + r.suffix)
		s.start()
		if s.run(time.Second).wantValues("first 1 3"); len(s.losses) != 1 {
			r.Errorf("lost %v", s.losses)
		}
	})
}

func TestDatedFilesDeletedWhileStopped(t *testing.T) {
	for _, gone := range [][]string{{"app-01.log"}, {"app-01.log", "app-02.log"}} {
		inBubble(t, func(r *rig) {
			for i, name := range []string{"app-01.log", "app-02.log"} {
				r.add(name, "old\n")
				r.must(os.Chtimes(r.path(name), time.Time{}, time.Now().Add(time.Duration(i-3)*settleTime)))
			}
			s := r.open(followed("app-*.log")).run(time.Second)
			s.stop()
			r.add("app-09.log", "new\n")
			r.touch("app-09.log")
			for _, name := range gone {
				r.remove(name)
			}
			s.start()
			if s.run(time.Second).wantValues("old old new"); len(s.losses) != len(gone)-1 {
				r.Errorf("without %v, lost %v", gone, s.losses)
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
				inBubble(t, func(r *rig) {
					rotate := func(text, name string) {
						if r.add("app.log", text); hasGz(name) {
							r.compress("app.log", name)
						} else {
							r.rename("app.log", name)
						}
						r.touch(name)
					}
					names := strings.Fields(names)
					rotate("old\n", names[0])
					time.Sleep(time.Second)
					if r.add("app.log", ""); first != "" {
						r.add("app.log", first+"\n")
					}
					r.touch("app.log")
					s := r.open(followed("app.log")).run(time.Second)
					s.stop()
					for i, name := range names[1:] {
						rotate(fmt.Sprintln(i), name)
					}
					r.add("app.log", "last\n")
					s.start()
					s.run(time.Second).want(strings.TrimSpace(first + " 0 1 2 last"))
				})
			})
		}
	}
}

func TestGenerationThatIsCompressedLateIsNotReadAgain(t *testing.T) {
	for _, names := range [][2]string{{"app.log.2.gz", "app.log.1"}, {"app.log-31122026.gz", "app.log-01012027"}, {"app.log-01022026.gz", "app.log-02012026"}} {
		inBubble(t, func(r *rig) {
			r.add("app.log", "a\n")
			s := r.open(followed("app.log")).run(time.Second)
			s.stop()
			r.rename("app.log", names[1])
			r.add(names[0], zipped("old\n"))
			r.touch(names[0])
			r.add("app.log", "b\n")
			s.start()
			s.run(time.Second).want("a b")
		})
	}
}

func TestRotatedNames(t *testing.T) {
	for log, names := range map[string][2]string{
		"app.log":    {"app.log.1 app.log-20260101.gz app.3.log app-3.log.gz app_2026-01-01.log", "app.log app.log.gz app-2.log app.8080.log app-2.log.1 app2.log.1 app.log.old"},
		"messages":   {"messages.1 messages-20260101.gz", "messages2 messages.gz"},
		"web.log.gz": {"web.log.gz.1 web.log.gz.2.gz web.log.1.gz web.log-20260101.gz", "web.log.gz web-2.log.gz"},
	} {
		for i, want := range []bool{true, false} {
			for name := range strings.FieldsSeq(names[i]) {
				if isRotation(log, name) != want {
					t.Errorf("isRotation(%s, %s) is not %v", log, name, want)
				}
			}
		}
	}
}
