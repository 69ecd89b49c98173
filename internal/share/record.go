package share

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

const recordVersion = 2

// The kinds of record in the log.
const (
	resultKind store.Kind = iota + 1
	departuresKind
)

// record is one batch of the producer's results.
type record struct {
	// seq is its place in the log. One that was moved to a private log had the place origin in the shared one.
	seq, origin uint64
	// number counts the batches of a delivery, from 1.
	delivery string
	number   uint64
	rows     *batch.Batch
}

func (r record) isEnd() bool { return r.delivery == "" }

func (r record) encode() store.Record {
	var w wire.Writer
	w.Byte(recordVersion)
	w.Uint(r.origin)
	w.Text(r.delivery)
	w.Uint(r.number)
	r.rows.Encode(&w)
	return store.Record{Kind: resultKind, Data: w.Data}
}

func decode(entry store.Entry, found bool, err error) (record, bool, error) {
	if err != nil || !found {
		return record{}, false, err
	}
	r := wire.Reader{Data: entry.Data}
	if version := r.Byte(); version != recordVersion {
		return record{}, false, fmt.Errorf("shared results of version %d are not known to this release", version)
	}
	decoded := record{seq: entry.Seq, origin: r.Uint(), delivery: r.Text(), number: r.Uint()}
	decoded.rows, err = batch.Decode(&r)
	return decoded, err == nil, err
}

func (l *Log) next(from uint64) (record, bool, error) { return decode(l.log.Next(resultKind, from)) }

func (l *Log) last() (record, bool, error) { return decode(l.log.Last(resultKind)) }
