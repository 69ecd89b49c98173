package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
)

// pairing turns a join's candidate pairs of rows into its output, in their order. A row paired with -1 comes after all
// its candidates, and is kept only if none of them met the condition.
type pairing struct {
	sides     [2]*batch.Batch
	origins   []int32   // of the left side
	matched   [2][]bool // nil for a side whose unmatched rows are not kept
	condition *expr.Expr
	needed    []bool
	pass      *pass
	next      func(flow) error

	rows  [2][]int32
	limit int
	err   error
}

func (j *pairing) add(left, right int32) {
	j.rows[0], j.rows[1] = append(j.rows[0], left), append(j.rows[1], right)
	if j.limit == 0 {
		j.limit = repeatLimit(j.sides[:]...)
	}
	if len(j.rows[0]) == j.limit {
		j.err = j.flush()
	}
}

// flush emits what has been added, and returns the first error so far.
func (j *pairing) flush() error {
	left, right := j.rows[0], j.rows[1]
	j.rows[0], j.rows[1] = left[:0], right[:0]
	if len(left) == 0 || j.err != nil {
		return j.err
	}
	met, kept := j.meeting(left, right), 0
	for i := range left {
		pair := [2]int32{left[i], right[i]}
		switch {
		case pair[0] < 0 && j.matched[1][pair[1]], pair[1] < 0 && j.matched[0][pair[0]]:
			continue
		case pair[0] < 0 || pair[1] < 0:
		case len(met) == 0 || met[0] != int32(i):
			continue
		default:
			met = met[1:]
			for side, matched := range j.matched {
				if matched != nil {
					matched[pair[side]] = true
				}
			}
		}
		left[kept], right[kept] = pair[0], pair[1]
		kept++
	}
	return j.next(j.join(left[:kept], right[:kept], j.needed))
}

// meeting returns the places of the whole pairs that meet the condition.
func (j *pairing) meeting(left, right []int32) []int32 {
	whole := make([]int32, 0, len(left))
	for i := range left {
		if left[i] >= 0 && right[i] >= 0 {
			whole = append(whole, int32(i))
		}
	}
	if j.condition == nil {
		return whole
	}
	var failures expr.Failures
	pairs := j.join(left, right, withCondition(make([]bool, len(j.needed)), j.condition))
	met := j.condition.Filter(pairs.Batch, whole, &failures)
	j.pass.failAll(pairs, &failures)
	return met
}

func (j *pairing) join(left, right []int32, needed []bool) flow {
	columns := takeOrNull(make([]batch.Column, 0, len(needed)), j.sides[0], left, needed)
	columns = takeOrNull(columns, j.sides[1], right, needed[len(columns):])
	return flow{&batch.Batch{Len: len(left), Columns: columns}, flow{origins: j.origins}.originsOf(left)}
}

func withCondition(needed []bool, condition *expr.Expr) []bool {
	if condition == nil {
		return needed
	}
	return with(needed, condition.Columns()...)
}
