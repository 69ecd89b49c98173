package keys

import (
	"bytes"

	"github.com/weirstream/weir/internal/engine/batch"
)

// spellings has, by column and then by a key's number, how the rows wrote a JSON key, if not in its canonical form.
type spellings struct {
	columns [][][]byte
	size    int
}

func (s *spellings) note(ids []int32, written, canonical []batch.Column) {
	for i := range written {
		for row := 0; written[i].Type == batch.JSON && row < len(ids); row++ {
			if spelling := written[i].At(row); !bytes.Equal(spelling, canonical[i].At(row)) {
				s.columns = Extend(s.columns, len(written))
				s.offer(i, ids[row], spelling)
			}
		}
	}
}

func (s *spellings) offer(column int, id int32, spelling []byte) {
	const sliceBytes = 24
	s.size += sliceBytes * max(int(id)+1-len(s.columns[column]), 0)
	s.columns[column] = Extend(s.columns[column], int(id)+1)
	if kept := &s.columns[column][id]; Preferred(spelling, *kept) {
		s.size += len(spelling) - len(*kept)
		*kept = append((*kept)[:0], spelling...)
	}
}

// restore respells the keys that have these numbers.
func (s *spellings) restore(ids []int32, keys []batch.Column) {
	for i, known := range s.columns {
		if known == nil {
			continue
		}
		out := batch.Column{Type: batch.JSON}
		for row, id := range ids {
			if int(id) < len(known) && known[id] != nil {
				out.AppendBytes(known[id])
			} else {
				out.AppendRow(&keys[i], row)
			}
		}
		keys[i] = out
	}
}
