package reader

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Each rotation follows a log that holds a and b, and leaves c, d and e to be read.
func rotations() map[string]func(*rig) {
	return map[string]func(*rig){
		"none": func(r *rig) { r.add("app.log", "c\nd\ne\n") },
		"rename": func(r *rig) {
			r.add("app.log", "c\n")
			r.rename("app.log", "app.log.1")
			r.add("app.log", "d\ne\n")
		},
		"rename with a date": func(r *rig) {
			r.add("app.log", "c\n")
			r.rename("app.log", "app.log-20260101")
			r.add("app.log", "d\ne\n")
		},
		"rename twice": func(r *rig) {
			r.add("app.log", "c\n")
			r.rename("app.log", "app.log.1")
			r.add("app.log", "d\n")
			r.rename("app.log.1", "app.log.2")
			r.rename("app.log", "app.log.1")
			r.add("app.log", "e\n")
		},
		"rename and compress": func(r *rig) {
			r.add("app.log", "c\n")
			r.compress("app.log", "app.log.1.gz")
			r.add("app.log", "d\ne\n")
		},
		"compress twice": func(r *rig) {
			r.add("app.log", "c\n")
			r.compress("app.log", "app.log.2.gz")
			r.add("app.log", "d\n")
			r.compress("app.log", "app.log.1.gz")
			r.add("app.log", "e\n")
		},
		"copytruncate": func(r *rig) {
			r.add("app.log", "c\n")
			r.copyTruncate("app.log", "app.log.1")
			r.add("app.log", "d\ne\n")
		},
		"copytruncate twice": func(r *rig) {
			r.add("app.log", "c\n")
			r.copyTruncate("app.log", "app.log.2")
			r.add("app.log", "d\n")
			r.copyTruncate("app.log", "app.log.1")
			r.add("app.log", "e\n")
		},
		"copytruncate under a writer that keeps its offset": func(r *rig) {
			r.add("app.log", "c\n")
			r.copyTruncate("app.log", "app.log.1")
			r.add("app.log", "\x00\x00\x00\x00\x00\x00d\ne\n")
		},
		"replaced by a longer copy": func(r *rig) {
			r.add(".new", r.content("app.log")+"c\nd\ne\n")
			r.rename(".new", "app.log")
		},
	}
}

func TestRotation(t *testing.T) {
	for name, rotate := range rotations() {
		for _, pattern := range []string{"app.log", "*.log", "app.log*"} {
			for _, stopped := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", pattern, "/stopped=", stopped), func(t *testing.T) {
					inBubble(t, func(r *rig) {
						r.add("app.log", "a\nb\n")
						s := r.open(followed(pattern)).run(100 * time.Millisecond)
						if stopped {
							s.stop()
							rotate(r)
							s.start()
						} else {
							rotate(r)
						}
						s.run(100 * time.Millisecond).want("a b c d e")
						// Nothing comes again once the old files are let go, or after a restart.
						time.Sleep(linger)
						s.run(100 * time.Millisecond).stop()
						r.add("app.log", "f\n")
						s.start()
						s.run(100 * time.Millisecond).want("a b c d e f")
					})
				})
			}
		}
	}
}

func TestTruncationRepeatsAndSkipsNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("app.log", "a\nb\n")
		s := r.open(followed("app.log")).run(time.Second)
		r.truncate("app.log")
		r.add("app.log", "c\nd\ne\n")
		s.run(time.Second).want("a b c d e")
		if !slices.Equal(s.numbers, []int64{1, 2, 1, 2, 3}) {
			r.Errorf("lines are numbered %v", s.numbers)
		}
	})
}

func TestLossIsReported(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"truncated": func(r *rig) { r.truncate("app.log") },
		// The new file is likely to get the old one's inode.
		"removed": func(r *rig) { r.remove("app.log") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.add("app.log", "a\nb\n")
				s := r.open(followed("app.log")).run(time.Second)
				s.stop()
				r.add("app.log", "lost\n")
				lose(r)
				r.add("app.log", "c\nd\ne\n")
				s.start()
				s.run(time.Second).wantValues("a b c d e")
				if s.wantSaid("may be lost"); !slices.Equal(s.losses, []int64{-1}) {
					r.Errorf("lost %v", s.losses)
				}
			})
		})
	}
}

func TestNoMatchingFileIsAFault(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.open(followed("{node}/*.log"))
		wantMissing := func(missing bool) {
			r.Helper()
			if c := s.Condition(); (c.State == Missing) != missing || strings.Contains(c.Detail, "shop/*.log") != missing {
				r.Fatalf("it is %+v", c)
			}
		}
		wantMissing(true)
		r.add("shop/app.log", "")
		s.run(2 * time.Second)
		wantMissing(false)
		r.rename("shop/app.log", "shop/app.log.1")
		s.run(time.Second)
		wantMissing(false)
		s.run(linger)
		wantMissing(true)
		r.add("shop/app.log", "a\n")
		s.run(time.Second).want("a")
		wantMissing(false)
	})
}

func TestRemovedFileIsReadThroughItsHandle(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("app.log", "a\n")
		s := r.open(followed("app.log")).run(time.Second)
		r.add("app.log", "b\n")
		r.remove("app.log")
		r.add("app.log", "c\n")
		s.run(2 * linger).want("a b c")
		if in := s.input.(*fileInput); len(in.files) != 1 || len(in.open) != 1 {
			r.Errorf("%d files are known and %d open", len(in.files), len(in.open))
		}
	})
}

func TestRotationOfAnEmptyOrMissingLogWhileStopped(t *testing.T) {
	for _, exists := range []bool{true, false} {
		inBubble(t, func(r *rig) {
			r.add("app.log.2", "old\n")
			r.must(os.Chtimes(r.path("app.log.2"), time.Time{}, time.Now().Add(-time.Hour)))
			if exists {
				r.add("app.log", "")
			}
			s := r.open(followed("app.log")).run(time.Second)
			s.stop()
			r.add("app.log", "a\n")
			r.copyTruncate("app.log", "app.log.1")
			r.must(os.Chtimes(r.path("app.log.1"), time.Time{}, time.Now().Add(time.Second)))
			r.add("app.log", "b\n")
			s.start()
			s.run(time.Second).want("a b")
		})
	}
}

func TestWriterMayFinishARenamedFile(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("app.log", "a\nb")
		s := r.open(followed("app.log")).run(time.Second)
		r.rename("app.log", "app.log.1")
		r.add("app.log", "c\n")
		s.run(time.Second)
		r.add("app.log.1", "b\nunended")
		s.run(time.Second).want("a c bb")
		s.run(linger).want("a c bb unended")
	})
}

func TestCopyThatMatchesThePatternIsNotReadTwice(t *testing.T) {
	inBubble(t, func(r *rig) {
		text, shown := numbered(0, 3000)
		r.add("app.log", text)
		s := r.open(followed("app.log*")).run(100 * time.Millisecond)
		for _, part := range []string{"", text[:10], text[10:]} {
			r.add("app.log.1", part)
			s.run(100 * time.Millisecond)
		}
		r.truncate("app.log")
		r.add("app.log", "next\n")
		s.run(2 * linger)
		archive := zipped(text)
		for _, part := range []string{"", archive[:5], archive[5:200], archive[200:]} {
			r.add("app.log.2.gz", part)
			s.run(100 * time.Millisecond)
		}
		r.remove("app.log.1")
		s.run(time.Second).want(shown + " next")
	})
}

func TestLinesReadBetweenCopyAndTruncationComeOnce(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		inBubble(t, func(r *rig) {
			r.add("app.log", "a\nb\n")
			s := r.open(followed(pattern)).run(time.Second)
			r.add("app.log.1", "a\nb\n")
			r.add("app.log", "c\n")
			s.run(time.Second)
			r.must(os.Chtimes(r.path("app.log.1"), time.Time{}, time.Now()))
			r.truncate("app.log")
			r.add("app.log", "d\n")
			s.run(2 * linger).stop()
			r.compress("app.log.1", "app.log.2.gz")
			r.must(os.Chtimes(r.path("app.log.2.gz"), time.Time{}, time.Now().Add(-2*linger)))
			s.start()
			s.run(time.Second).want("a b c d")
		})
	}
}

// A reader that is busy with one generation must not lose the next, of which it has read nothing.
func TestRotationBeforeTheFirstRead(t *testing.T) {
	for name, rotate := range rotations() {
		for _, pattern := range []string{"app.log", "app.log*"} {
			t.Run(name+"/"+pattern, func(t *testing.T) {
				inBubble(t, func(r *rig) {
					r.add("app.log", "a\nb\n")
					s := r.open(followed(pattern))
					rotate(r)
					s.run(100 * time.Millisecond).want("a b c d e")
				})
			})
		}
	}
}

func TestRotationsBetweenTwoLooksAtALogThatWasEmpty(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("app.log", "")
		s := r.open(followed("app.log"))
		in := s.input.(*fileInput)
		// Writes are announced, and the next full look is a second away.
		in.follower.looked = time.Now().Add(time.Second)
		r.add("app.log", "a\n")
		r.copyTruncate("app.log", "app.log.2")
		r.must(os.Chtimes(r.path("app.log.2"), time.Time{}, time.Now().Add(-time.Millisecond)))
		r.add("app.log", "b\n")
		s.run(time.Millisecond).want("b")
		r.copyTruncate("app.log", "app.log.1")
		r.add("app.log", "c\n")
		in.files[0].ready = true
		s.run(time.Millisecond).want("b c")
		s.run(2 * time.Second).want("b c a")
	})
}

func TestALogThatWasEmptyIsFollowedThroughRenameAndCompression(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("app.log", "")
		s := r.open(followed("app.log"))
		r.add("app.log", "a\n")
		r.rename("app.log", "app.log.1")
		s.input.(*fileInput).follower.survey(time.Now(), false)
		r.compress("app.log.1", "app.log.1.gz")
		s.run(time.Second).want("a")
	})
}

// Rotation as logrotate does it, while the reader looks on.
func TestRotationUnderWay(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		for name, move := range map[string]func(*rig, string, string){"rename": (*rig).rename, "copy": (*rig).copyTruncate} {
			t.Run(name+"/"+pattern, func(t *testing.T) {
				r := newRig(t)
				const rounds, each = 25, 30
				r.add("app.log", "")
				s := r.open(followed(pattern))
				var rotator sync.WaitGroup
				rotator.Go(func() {
					for round := range rounds {
						text, _ := numbered(round*each, (round+1)*each)
						r.add("app.log", text)
						for n := round; n > 0; n-- {
							r.rename(fmt.Sprintf("app.log.%d.gz", n), fmt.Sprintf("app.log.%d.gz", n+1))
						}
						move(r, "app.log", "app.log.1")
						r.compress("app.log.1", "app.log.1.gz")
						time.Sleep(time.Duration(round%5) * 3 * time.Millisecond)
					}
				})
				r.Cleanup(rotator.Wait)
				s.await(rounds * each)
				rotator.Wait()
				slices.Sort(s.run(100 * time.Millisecond).values)
				_, all := numbered(0, rounds*each)
				s.want(all)
			})
		}
	}
}

func TestHalfWrittenLine(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("t.jsonl", `{"v":`)
		s := r.open(spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.BigInt}}, Options: options("path", "t.jsonl", "format", "json", "follow", "true")})
		for _, part := range []string{"1}", "\n{\"v\"", ":2}\n"} {
			s.run(time.Second).stop()
			r.add("t.jsonl", part)
			s.start()
		}
		s.run(time.Second).want("1 2")
	})
}

func TestNewFilesMatchingAGlob(t *testing.T) {
	inBubble(t, func(r *rig) {
		source := followed("{node}/**/*.csv*")
		source.Options["format"], source.Columns = "csv", batch.Schema{{Name: "v", Type: batch.Text}}
		s := r.open(source).run(time.Second)
		r.add("shop/day.csv", "v,w\n")
		s.run(time.Second)
		r.add("shop/day-2.csv", "v,w\n")
		s.run(time.Second)
		r.add("shop/day.csv", "a,1\n")
		r.add("shop/day-2.csv", "b,1\n")
		r.add("shop/.hidden.csv", "v\nno\n")
		s.run(time.Second)
		r.add("shop/deep/er/x.csv.gz", zipped("w,v\n1,c\n"))
		slices.Sort(s.run(time.Second).values)
		s.want("a b c")
	})
}

func TestStartLatest(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "old\nold\nha")
		r.add("big.log", strings.Repeat(strings.Repeat("o", 999)+"\n", 40_000))
		s := r.open(followed("*.log", "start", "latest"))
		s.stop()
		r.add("a.log", "lf\n")
		r.add("big.log", "big\n")
		r.add("new.log", "new\n")
		s.start()
		s.run(time.Second).want("half big new")
		if s.numbers[0] != 3 || s.numbers[1] != 1 || s.origins[1] != "big.log (from byte 40000000)" {
			r.Errorf("rows come from %q, lines %v", s.origins, s.numbers)
		}
	})
}

// A real writer rotates while the reader runs, lags and restarts, with the system's own notifications.
func TestBusyLogIsReadExactlyOnce(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		t.Run(pattern, func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
			const rounds, each = 200, 20
			r.add("app.log", "")
			s := r.open(followed(pattern))
			var writer sync.WaitGroup
			defer writer.Wait()
			writer.Go(func() {
				for round := range rounds {
					text, _ := numbered(round*each, (round+1)*each)
					r.add("app.log", text[:17])
					r.add("app.log", text[17:])
					if name := fmt.Sprintf("app.log-2026%04d", round); round%40 == 39 {
						r.copyTruncate("app.log", name)
					} else if round%20 == 19 {
						r.rename("app.log", name)
					}
					time.Sleep(2 * time.Millisecond)
				}
			})
			s.until("every row", func() bool {
				if random.IntN(10) == 0 {
					s.stop()
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
					s.start()
				}
				return len(s.values) >= rounds*each
			})
			writer.Wait()
			slices.Sort(s.run(50 * time.Millisecond).values)
			_, all := numbered(0, rounds*each)
			s.want(all)
		})
	}
}

func TestWritesWakeTheReader(t *testing.T) {
	r := newRig(t)
	r.add("real/app.log", "a\n")
	r.must(os.Symlink(r.path("real/app.log"), r.path("link.log")))
	s := r.open(followed("link.log"))
	s.await(1)
	watch := s.input.(*fileInput).follower.watch
	if !watch.reliable {
		t.Skip("this system announces no changes")
	}
	r.add("real/app.log", "b\n")
	for written := map[string]bool(nil); len(written) == 0; written, _ = watch.take() {
		select {
		case <-s.wake:
		case <-time.After(generous):
			t.Fatal("the write was not announced")
		}
	}
}
