package file_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Each rotation follows a log that holds a and b, and leaves c, d and e to be read.
func rotations() map[string]func(*connectortest.Node) {
	return map[string]func(*connectortest.Node){
		"none": func(r *connectortest.Node) { r.Add("app.log", "c\nd\ne\n") },
		"rename": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.Rename("app.log", "app.log.1")
			r.Add("app.log", "d\ne\n")
		},
		"rename with a date": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.Rename("app.log", "app.log-20260101")
			r.Add("app.log", "d\ne\n")
		},
		"rename twice": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.Rename("app.log", "app.log.1")
			r.Add("app.log", "d\n")
			r.Rename("app.log.1", "app.log.2")
			r.Rename("app.log", "app.log.1")
			r.Add("app.log", "e\n")
		},
		"rename and compress": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.Compress("app.log", "app.log.1.gz")
			r.Add("app.log", "d\ne\n")
		},
		"compress twice": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.Compress("app.log", "app.log.2.gz")
			r.Add("app.log", "d\n")
			r.Compress("app.log", "app.log.1.gz")
			r.Add("app.log", "e\n")
		},
		"copytruncate": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.CopyTruncate("app.log", "app.log.1")
			r.Add("app.log", "d\ne\n")
		},
		"copytruncate twice": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.CopyTruncate("app.log", "app.log.2")
			r.Add("app.log", "d\n")
			r.CopyTruncate("app.log", "app.log.1")
			r.Add("app.log", "e\n")
		},
		"copytruncate under a writer that keeps its offset": func(r *connectortest.Node) {
			r.Add("app.log", "c\n")
			r.CopyTruncate("app.log", "app.log.1")
			r.Add("app.log", "\x00\x00\x00\x00\x00\x00d\ne\n")
		},
		"replaced by a longer copy": func(r *connectortest.Node) {
			r.Add(".new", r.Content("app.log")+"c\nd\ne\n")
			r.Rename(".new", "app.log")
		},
	}
}

func TestRotation(t *testing.T) {
	for name, rotate := range rotations() {
		for _, pattern := range []string{"app.log", "*.log", "app.log*"} {
			for _, stopped := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", pattern, "/stopped=", stopped), func(t *testing.T) {
					connectortest.InBubble(t, func(r *connectortest.Node) {
						r.Add("app.log", "a\nb\n")
						s := r.Open(connectortest.Followed(pattern)).For(100 * time.Millisecond)
						if stopped {
							s.Stop()
							rotate(r)
							s.Resume()
						} else {
							rotate(r)
						}
						s.For(100 * time.Millisecond).Want("a b c d e")
						// Nothing comes again once the old files are let go, or after a restart.
						time.Sleep(file.Linger)
						s.For(100 * time.Millisecond).Stop()
						r.Add("app.log", "f\n")
						s.Resume()
						s.For(100 * time.Millisecond).Want("a b c d e f")
					})
				})
			}
		}
	}
}

func TestTruncationRepeatsAndSkipsNothing(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("app.log", "a\nb\n")
		s := r.Open(connectortest.Followed("app.log")).For(time.Second)
		r.Truncate("app.log")
		r.Add("app.log", "c\nd\ne\n")
		s.For(time.Second).Want("a b c d e")
		if !slices.Equal(s.Numbers, []int64{1, 2, 1, 2, 3}) {
			r.Errorf("lines are numbered %v", s.Numbers)
		}
	})
}

func TestLossIsReported(t *testing.T) {
	for name, lose := range map[string]func(*connectortest.Node){
		"truncated": func(r *connectortest.Node) { r.Truncate("app.log") },
		// The new file is likely to get the old one's inode.
		"removed": func(r *connectortest.Node) { r.Remove("app.log") },
	} {
		t.Run(name, func(t *testing.T) {
			connectortest.InBubble(t, func(r *connectortest.Node) {
				r.Add("app.log", "a\nb\n")
				s := r.Open(connectortest.Followed("app.log")).For(time.Second)
				s.Stop()
				r.Add("app.log", "lost\n")
				lose(r)
				r.Add("app.log", "c\nd\ne\n")
				s.Resume()
				s.For(time.Second).WantValues("a b c d e")
				if s.WantSaid("may be lost"); !slices.Equal(s.Losses, []int64{-1}) {
					r.Errorf("lost %v", s.Losses)
				}
			})
		})
	}
}

func TestNoMatchingFileIsAFault(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		s := r.Open(connectortest.Followed("{node}/*.log"))
		wantMissing := func(missing bool) {
			r.Helper()
			if c := s.Condition(); (c.State == reader.Missing) != missing || strings.Contains(c.Detail, "shop/*.log") != missing {
				r.Fatalf("it is %+v", c)
			}
		}
		wantMissing(true)
		r.Add("shop/app.log", "")
		s.For(2 * time.Second)
		wantMissing(false)
		r.Rename("shop/app.log", "shop/app.log.1")
		s.For(time.Second)
		wantMissing(false)
		s.For(file.Linger)
		wantMissing(true)
		r.Add("shop/app.log", "a\n")
		s.For(time.Second).Want("a")
		wantMissing(false)
	})
}

func TestRemovedFileIsReadThroughItsHandle(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("app.log", "a\n")
		s := r.Open(connectortest.Followed("app.log")).For(time.Second)
		r.Add("app.log", "b\n")
		r.Remove("app.log")
		r.Add("app.log", "c\n")
		s.For(2 * file.Linger).Want("a b c")
		if known, open := file.Counts(s.Reader); known != 1 || open != 1 {
			r.Errorf("%d files are known and %d open", known, open)
		}
	})
}

func TestRotationOfAnEmptyOrMissingLogWhileStopped(t *testing.T) {
	for _, exists := range []bool{true, false} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			r.Add("app.log.2", "old\n")
			r.Must(os.Chtimes(r.Path("app.log.2"), time.Time{}, time.Now().Add(-time.Hour)))
			if exists {
				r.Add("app.log", "")
			}
			s := r.Open(connectortest.Followed("app.log")).For(time.Second)
			s.Stop()
			r.Add("app.log", "a\n")
			r.CopyTruncate("app.log", "app.log.1")
			r.Must(os.Chtimes(r.Path("app.log.1"), time.Time{}, time.Now().Add(time.Second)))
			r.Add("app.log", "b\n")
			s.Resume()
			s.For(time.Second).Want("a b")
		})
	}
}

func TestWriterMayFinishARenamedFile(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("app.log", "a\nb")
		s := r.Open(connectortest.Followed("app.log")).For(time.Second)
		r.Rename("app.log", "app.log.1")
		r.Add("app.log", "c\n")
		s.For(time.Second)
		r.Add("app.log.1", "b\nunended")
		s.For(time.Second).Want("a c bb")
		s.For(file.Linger).Want("a c bb unended")
	})
}

func TestCopyThatMatchesThePatternIsNotReadTwice(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		text, shown := connectortest.Numbered(0, 3000)
		r.Add("app.log", text)
		s := r.Open(connectortest.Followed("app.log*")).For(100 * time.Millisecond)
		for _, part := range []string{"", text[:10], text[10:]} {
			r.Add("app.log.1", part)
			s.For(100 * time.Millisecond)
		}
		r.Truncate("app.log")
		r.Add("app.log", "next\n")
		s.For(2 * file.Linger)
		archive := connectortest.Zipped(text)
		for _, part := range []string{"", archive[:5], archive[5:200], archive[200:]} {
			r.Add("app.log.2.gz", part)
			s.For(100 * time.Millisecond)
		}
		r.Remove("app.log.1")
		s.For(time.Second).Want(shown + " next")
	})
}

func TestLinesReadBetweenCopyAndTruncationComeOnce(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			r.Add("app.log", "a\nb\n")
			s := r.Open(connectortest.Followed(pattern)).For(time.Second)
			r.Add("app.log.1", "a\nb\n")
			r.Add("app.log", "c\n")
			s.For(time.Second)
			r.Must(os.Chtimes(r.Path("app.log.1"), time.Time{}, time.Now()))
			r.Truncate("app.log")
			r.Add("app.log", "d\n")
			s.For(2 * file.Linger).Stop()
			r.Compress("app.log.1", "app.log.2.gz")
			r.Must(os.Chtimes(r.Path("app.log.2.gz"), time.Time{}, time.Now().Add(-2*file.Linger)))
			s.Resume()
			s.For(time.Second).Want("a b c d")
		})
	}
}

// A reader that is busy with one generation must not lose the next, of which it has read nothing.
func TestRotationBeforeTheFirstRead(t *testing.T) {
	for name, rotate := range rotations() {
		for _, pattern := range []string{"app.log", "app.log*"} {
			t.Run(name+"/"+pattern, func(t *testing.T) {
				connectortest.InBubble(t, func(r *connectortest.Node) {
					r.Add("app.log", "a\nb\n")
					s := r.Open(connectortest.Followed(pattern))
					rotate(r)
					s.For(100 * time.Millisecond).Want("a b c d e")
				})
			})
		}
	}
}

func TestRotationsBetweenTwoLooksAtALogThatWasEmpty(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("app.log", "")
		s := r.Open(connectortest.Followed("app.log"))
		// Writes are announced, and the next full look is a second away.
		file.PutOffSurvey(s.Reader, time.Second)
		r.Add("app.log", "a\n")
		r.CopyTruncate("app.log", "app.log.2")
		r.Must(os.Chtimes(r.Path("app.log.2"), time.Time{}, time.Now().Add(-time.Millisecond)))
		r.Add("app.log", "b\n")
		s.For(time.Millisecond).Want("b")
		r.CopyTruncate("app.log", "app.log.1")
		r.Add("app.log", "c\n")
		file.AnnounceWrite(s.Reader)
		s.For(time.Millisecond).Want("b c")
		s.For(2 * time.Second).Want("b c a")
	})
}

func TestALogThatWasEmptyIsFollowedThroughRenameAndCompression(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("app.log", "")
		s := r.Open(connectortest.Followed("app.log"))
		r.Add("app.log", "a\n")
		r.Rename("app.log", "app.log.1")
		file.Survey(s.Reader)
		r.Compress("app.log.1", "app.log.1.gz")
		s.For(time.Second).Want("a")
	})
}

// Rotation as logrotate does it, while the reader looks on.
func TestRotationUnderWay(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		for name, move := range map[string]func(*connectortest.Node, string, string){"rename": (*connectortest.Node).Rename, "copy": (*connectortest.Node).CopyTruncate} {
			t.Run(name+"/"+pattern, func(t *testing.T) {
				r := connectortest.NewFolder(t)
				const rounds, each = 25, 30
				r.Add("app.log", "")
				s := r.Open(connectortest.Followed(pattern))
				var rotator sync.WaitGroup
				rotator.Go(func() {
					for round := range rounds {
						text, _ := connectortest.Numbered(round*each, (round+1)*each)
						r.Add("app.log", text)
						for n := round; n > 0; n-- {
							r.Rename(fmt.Sprintf("app.log.%d.gz", n), fmt.Sprintf("app.log.%d.gz", n+1))
						}
						move(r, "app.log", "app.log.1")
						r.Compress("app.log.1", "app.log.1.gz")
						time.Sleep(time.Duration(round%5) * 3 * time.Millisecond)
					}
				})
				r.Cleanup(rotator.Wait)
				s.Await(rounds * each)
				rotator.Wait()
				slices.Sort(s.For(100 * time.Millisecond).Values)
				_, all := connectortest.Numbered(0, rounds*each)
				s.Want(all)
			})
		}
	}
}

func TestHalfWrittenLine(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("t.jsonl", `{"v":`)
		s := r.Open(spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.BigInt}}, Options: connectortest.Options("path", "t.jsonl", "format", "json", "follow", "true")})
		for _, part := range []string{"1}", "\n{\"v\"", ":2}\n"} {
			s.For(time.Second).Stop()
			r.Add("t.jsonl", part)
			s.Resume()
		}
		s.For(time.Second).Want("1 2")
	})
}

func TestNewFilesMatchingAGlob(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		source := connectortest.Followed("{node}/**/*.csv*")
		source.Options["format"], source.Columns = "csv", batch.Schema{{Name: "v", Type: batch.Text}}
		s := r.Open(source).For(time.Second)
		r.Add("shop/day.csv", "v,w\n")
		s.For(time.Second)
		r.Add("shop/day-2.csv", "v,w\n")
		s.For(time.Second)
		r.Add("shop/day.csv", "a,1\n")
		r.Add("shop/day-2.csv", "b,1\n")
		r.Add("shop/.hidden.csv", "v\nno\n")
		s.For(time.Second)
		r.Add("shop/deep/er/x.csv.gz", connectortest.Zipped("w,v\n1,c\n"))
		slices.Sort(s.For(time.Second).Values)
		s.Want("a b c")
	})
}

func TestStartLatest(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "old\nold\nha")
		r.Add("big.log", strings.Repeat(strings.Repeat("o", 999)+"\n", 40_000))
		s := r.Open(connectortest.Followed("*.log", "start", "latest"))
		s.Stop()
		r.Add("a.log", "lf\n")
		r.Add("big.log", "big\n")
		r.Add("new.log", "new\n")
		s.Resume()
		s.For(time.Second).Want("half big new")
		if s.Numbers[0] != 3 || s.Numbers[1] != 1 || s.Origins[1] != "big.log (from byte 40000000)" {
			r.Errorf("rows come from %q, lines %v", s.Origins, s.Numbers)
		}
	})
}

// A real writer rotates while the reader runs, lags and restarts, with the system's own notifications.
func TestBusyLogIsReadExactlyOnce(t *testing.T) {
	for _, pattern := range []string{"app.log", "app.log*"} {
		t.Run(pattern, func(t *testing.T) {
			r, random := connectortest.NewFolder(t), rand.New(rand.NewPCG(1, 2))
			const rounds, each = 200, 20
			r.Add("app.log", "")
			s := r.Open(connectortest.Followed(pattern))
			var writer sync.WaitGroup
			defer writer.Wait()
			writer.Go(func() {
				for round := range rounds {
					text, _ := connectortest.Numbered(round*each, (round+1)*each)
					r.Add("app.log", text[:17])
					r.Add("app.log", text[17:])
					if name := fmt.Sprintf("app.log-2026%04d", round); round%40 == 39 {
						r.CopyTruncate("app.log", name)
					} else if round%20 == 19 {
						r.Rename("app.log", name)
					}
					time.Sleep(2 * time.Millisecond)
				}
			})
			s.Until("every row", func() bool {
				if random.IntN(10) == 0 {
					s.Stop()
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
					s.Resume()
				}
				return len(s.Values) >= rounds*each
			})
			writer.Wait()
			slices.Sort(s.For(50 * time.Millisecond).Values)
			_, all := connectortest.Numbered(0, rounds*each)
			s.Want(all)
		})
	}
}

func TestWritesWakeTheReader(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("real/app.log", "a\n")
	r.Must(os.Symlink(r.Path("real/app.log"), r.Path("link.log")))
	s := r.Open(connectortest.Followed("link.log"))
	s.Await(1)
	if reliable, _ := file.Announced(s.Reader); !reliable {
		t.Skip("this system announces no changes")
	}
	r.Add("real/app.log", "b\n")
	for written := false; !written; _, written = file.Announced(s.Reader) {
		select {
		case <-s.Wake:
		case <-time.After(connectortest.Generous):
			t.Fatal("the write was not announced")
		}
	}
}
