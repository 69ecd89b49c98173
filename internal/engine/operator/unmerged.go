package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

const (
	// manyGroups is the size from which a table no longer fits in the processor's cache.
	manyGroups = 100_000
	// unmergedRows is for how many rows an edge gives up merging, before it tries again.
	unmergedRows = 4_000_000
)

// barelyMerges reports whether a large table has saved less than a quarter of its rows.
func (g *groups) barelyMerges() bool {
	return g.table.Len() >= manyGroups && 4*g.table.Len() > 3*g.added
}

// unmerged stands in for an edge's groups while nearly every key is new. It makes each row a partial aggregate of its
// own, and leaves the hashing to the combiner or the root, which would repeat it anyway.
type unmerged struct {
	rowCollector
	spec *Aggregate
	// left is for how many more rows it stands in.
	left int
}

func (u *unmerged) add(rows *batch.Batch) {
	ids, each := keys.Sequence[int32](rows.Len), newAccumulators(u.spec.Calls)
	u.left -= rows.Len
	each.grow(rows.Len)
	each.add(ids, rows)
	u.rowCollector.add(&batch.Batch{Len: rows.Len, Columns: each.partial(rows.Columns[:u.spec.Keys:u.spec.Keys], ids)})
}

func (u *unmerged) flush(emit emitter) collector {
	u.rowCollector.flush(emit)
	if u.left <= 0 {
		return nil
	}
	return &unmerged{rowCollector{shape: u.shape}, u.spec, u.left}
}
