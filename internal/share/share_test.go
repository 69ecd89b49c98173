package share_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConfig(t *testing.T, quota int64) share.Config {
	t.Parallel()
	logs, err := store.Open(store.Config{Dir: t.TempDir(), Throwaway: true})
	check(t, err)
	t.Cleanup(logs.Close)
	return share.Config{Open: logs.Log, Quota: func() int64 { return quota }}
}

func open(t *testing.T, config share.Config, readers ...string) *share.Log {
	log, err := share.Open("producer", config)
	check(t, err)
	log.SetCursors(readers, nil)
	return log
}

// delivery has a batch of one row for each value.
func delivery(id string, values ...int64) connector.Delivery {
	return connector.Delivery{ID: id, Batches: func(yield func(*batch.Batch, error) bool) {
		for _, v := range values {
			if !yield(&batch.Batch{Len: 1, Columns: []batch.Column{{Type: batch.BigInt, Ints: []int64{v}}}}, nil) {
				return
			}
		}
	}}
}

func expect(t *testing.T, reader *share.Reader, want ...int64) {
	t.Helper()
	var got []int64
	for len(got) < len(want) {
		step, err := reader.Next(t.Context())
		check(t, err)
		got = append(got, step.Chunk.Rows.Columns[0].Ints...)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %v, want %v", got, want)
	}
}

func TestALateReaderTakesNoPartOfADeliveryThatHadBegun(t *testing.T) {
	log := open(t, newConfig(t, 1e6), "late")
	check(t, log.Write(t.Context(), delivery("a", 1)))
	reader := log.Reader("late", nil)
	check(t, reader.SkipToEnd())
	check(t, log.Write(t.Context(), delivery("a", 1, 2, 3)))
	check(t, log.Write(t.Context(), delivery("b", 4, 5)))
	expect(t, log.Reader("late", reader.Checkpoint()), 4, 5)
}

func TestADepartureThatACrashCutShortIsFinishedBeforeTheProducerGoesOn(t *testing.T) {
	config, crash := newConfig(t, 1), errors.New("crash")
	config.Copy = func(context.Context, string) error { return crash }
	log := open(t, config, "fast", "slow")
	written := make(chan error)
	go func() { written <- log.Write(t.Context(), delivery("a", 1, 2, 3)) }()
	fast, slow := log.Reader("fast", nil), log.Reader("slow", nil)
	expect(t, fast, 1, 2, 3)
	fast.Committed(fast.Checkpoint())
	expect(t, slow, 1)
	if err := <-written; !errors.Is(err, crash) {
		t.Fatal(err)
	}

	// There is room now, but some sources may have been copied already.
	var copied []string
	config.Quota = func() int64 { return 1e6 }
	config.Copy = func(_ context.Context, reader string) error { copied = append(copied, reader); return nil }
	log = open(t, config, "fast", "slow")
	check(t, log.Write(t.Context(), delivery("a", 1, 2, 3)))
	check(t, log.Write(t.Context(), delivery("b", 4)))
	if !slices.Equal(copied, []string{"slow"}) {
		t.Fatalf("copies were made for %q", copied)
	}

	log = open(t, config, "fast", "slow")
	private, err := log.AwaitPrivate(t.Context(), "slow")
	check(t, err)
	check(t, private.Write(t.Context(), delivery("own", 40)))
	expect(t, log.Reader("slow", slow.Checkpoint()), 2, 3, 40)
	expect(t, log.Reader("fast", fast.Checkpoint()), 4)
}
