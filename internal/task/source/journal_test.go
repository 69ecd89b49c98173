package source

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wire"
)

// declaredOnly is the world of a script that declares all that it uses.
type declaredOnly struct{ plan.Environment }

func (declaredOnly) Source(string) (spec.Source, bool) { return spec.Source{}, false }

func (declaredOnly) Sink(string) (spec.Sink, bool) { return spec.Sink{}, false }

func (declaredOnly) Describe(s spec.Source) (spec.Source, error) { return s, nil }

// journalOpener returns a function that recovers a journal, of a count by key, from one and the same log.
func journalOpener(t *testing.T) func() *journal {
	script, err := plan.Compile("", "CREATE SOURCE t (k BIGINT) WITH (path = 't'); SELECT k, count(*) FROM t GROUP BY k", declaredOnly{})
	must(t, err)
	logs, err := store.Open(store.Config{Dir: t.TempDir(), Throwaway: true})
	must(t, err)
	t.Cleanup(logs.Close)
	log, err := logs.Log("source")
	must(t, err)
	return func() *journal {
		q := &task.Query{Query: script.Queries[0]}
		j := &journal{
			host: &task.Host{Store: logs, Packer: wire.NewPacker()}, query: q, log: slog.New(slog.DiscardHandler), trouble: new(task.Watched[string]),
			combiner: q.NewCombiner(), spool: newSpool(log, func() int64 { return 1 << 30 }, nil),
		}
		found, err := j.recover("source")
		if must(t, err); !found {
			j.last = protocol.FirstCheckpoint(batch.MinTime)
		}
		return j
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// commitKey commits one row, and two frames with bodies of a size. It returns their numbers.
func commitKey(t *testing.T, j *journal, key int64, size int) []uint64 {
	edge := j.query.NewEdge(0, "", 0)
	_, err := edge.Push(&batch.Chunk{Rows: &batch.Batch{Len: 1, Columns: []batch.Column{{Type: batch.BigInt, Ints: []int64{key}}}}}, 1)
	must(t, err)
	next := j.last
	next.Reader = fmt.Append(nil, key)
	_, err = j.combine(&next, edge.Flush(), false)
	must(t, err)
	frames := []protocol.Frame{protocol.NewFrame(protocol.DataFrame), protocol.NewFrame(protocol.DataFrame)}
	frames[0].Body, frames[1].Body = make([]byte, size), make([]byte, size)
	release.Stamp(time.Now(), &next, frames, batch.MinTime)
	must(t, j.commit(t.Context(), next, frames))
	return []uint64{frames[0].Seq, frames[1].Seq}
}

// Format 1 committed a bundle with a copy of its checkpoint, and then stored the checkpoint apart.
func TestACommitOfFormat1ThatOnlyItsBundleHoldsLosesNothing(t *testing.T) {
	open, rng := journalOpener(t), rand.New(rand.NewPCG(1, 0))
	j := open()
	for key := range int64(60) {
		owed := j.owesWhole
		seqs := commitKey(t, j, key, 8<<10)
		if log := j.spool.log; !owed && rng.IntN(2) == 0 {
			state, _, stateErr := log.Last(protocol.StateRecord)
			bundle, _, bundleErr := log.Last(protocol.BundleRecord)
			must(t, errors.Join(stateErr, bundleErr, log.Delete(protocol.StateRecord, state.Seq), log.Delete(protocol.BundleRecord, bundle.Seq)))
			w := wire.Writer{Data: []byte{bundle.Data[0]}}
			w.Bytes(state.Data)
			_, err := log.Append(store.Record{Kind: protocol.BundleRecord, Data: append(w.Data, bundle.Data[2:]...)})
			must(t, err)
		} else {
			attachSink(j, seqs[1])
		}
		j = open()
		groups := 0
		for _, part := range j.combiner.Peek() {
			groups += part.Rows.Len
		}
		if j.damage != "" || j.last.Seq != seqs[1] || string(j.last.Reader) != fmt.Sprint(key) || groups != int(key)+1 {
			t.Fatalf("after key %d it is at %s, with %d groups: %s", key, j.last.Reader, groups, j.damage)
		}
	}
}

func TestADamagedLogThatLacksItsFirstFramesHasLostRows(t *testing.T) {
	for _, lacks := range []bool{false, true} {
		open := journalOpener(t)
		j := open()
		commitKey(t, j, 1, 8)
		commitKey(t, j, 2, 8)
		last, _, err := j.spool.log.Last(protocol.BundleRecord)
		if must(t, err); lacks {
			must(t, j.spool.log.Trim(protocol.BundleRecord, last.Seq))
		}
		j.spool.log.MarkDamaged()
		if j = open(); j.last.Counters.Gaps > 0 != lacks {
			t.Errorf("with frames missing: %t, it has %d gaps and says %q", lacks, j.last.Counters.Gaps, j.damage)
		}
	}
}

func TestAConsumerGetsEachFrameOnceWhetherItKeepsUpOrNot(t *testing.T) {
	j := journalOpener(t)()
	c := attachSink(j, 0)
	var want, got []uint64
	// The first round passes what a cursor may hold, and the second has a bundle that is larger than that.
	for _, sizes := range [][]int{{1 << 20, 1 << 20, 1 << 20, 10}, {10, 3 << 20, 10}, {10}, {0, 10}} {
		for _, size := range sizes {
			want = append(want, commitKey(t, j, 0, size)...)
		}
		if c.readyBytes > runAhead+2*slices.Max(sizes) {
			t.Errorf("the cursor holds %d bytes", c.readyBytes)
		}
		for {
			f, found, err := j.spool.read(t.Context(), c)
			if must(t, err); !found {
				break
			}
			got = append(got, f.Seq)
			j.spool.markSent(c, f.Seq)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got frames %d, want %d", got, want)
		}
	}
}

func TestACopyOfALogHasItsFramesAndOpenAggregates(t *testing.T) {
	j := journalOpener(t)()
	for key := range int64(3 * copyBundles) {
		commitKey(t, j, key, 8)
	}
	source := &Task{host: j.host, query: j.query, journal: *j, spool: j.spool}
	for range 2 {
		must(t, source.CopyLog("copy"))
	}
	log, err := j.host.Store.Log("copy")
	must(t, err)
	copied := &journal{host: j.host, query: j.query, spool: newSpool(log, j.spool.quota, nil)}
	_, err = copied.recover("source")
	must(t, err)
	got, want := copied.combiner.Peek()[0].Rows.Len, 3*copyBundles
	if copied.damage != "" || got != want || copied.spool.state().unsent != j.spool.state().unsent || !slices.Equal(copied.last.Reader, j.last.Reader) {
		t.Errorf("the copy has %d of %d groups, and %+v of %+v: %s", got, want, copied.spool.state().unsent, j.spool.state().unsent, copied.damage)
	}
}

// attachSink attaches a sink that has committed the frames up to a number.
func attachSink(j *journal, committed uint64) *cursor {
	layout := &protocol.Layout{Version: 1, Tasks: []protocol.Task{{ID: protocol.SinkID, Kind: protocol.KindSink, Node: "hq", Inputs: []string{"source"}}}}
	hello := protocol.Hello{Layout: layout, Consumer: protocol.SinkID, After: committed, Release: protocol.NothingReleased()}
	hello.Release.Through = map[string]uint64{"source": committed}
	return j.spool.attach("hq", hello, nil)
}
