package aggregate

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// members numbers the distinct rows of each group.
type members struct {
	table *keys.Table // of the group, and then the row
	// A group's members form a list from last through previous. Both hold a member's number plus one.
	last, previous []int32
	ids            []int32
	owners         []int64
}

func newMembers(types []batch.Type) members {
	return members{table: keys.NewTable(append([]batch.Type{batch.BigInt}, types...))}
}

func (m *members) size() int { return m.table.Size() + 4*len(m.last) + 4*len(m.previous) }

// number returns each row's number, which lasts until the next call.
func (m *members) number(groups []int32, columns []batch.Column) []int32 {
	m.owners = m.owners[:0]
	for _, group := range groups {
		m.owners = append(m.owners, int64(group))
	}
	m.ids = m.table.Add(m.ids, append([]batch.Column{{Type: batch.BigInt, Ints: m.owners}}, columns...), len(groups))
	m.previous = keys.Extend(m.previous, m.table.Len())
	return m.ids
}

// link puts a numbered row in its group's list, once, and returns the group.
func (m *members) link(id int32) int64 {
	group := m.table.Keys.Columns[0].Ints[id]
	m.previous[id], m.last[group] = m.last[group], id+1
	return group
}

// appendLinked appends a group's list, in the order in which it was made.
func (m *members) appendLinked(ids []int32, group int32) []int32 {
	start := len(ids)
	for id := m.last[group]; id > 0; id = m.previous[id-1] {
		ids = append(ids, id-1)
	}
	slices.Reverse(ids[start:])
	return ids
}
