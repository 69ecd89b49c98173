package keys

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const (
	fewRows   = 8   // up to here, rows are compared whole
	radixRows = 192 // from here, a radix sort beats comparisons
	wordBytes = 7   // of text in a sort word; the last byte has the length
)

// Order is a sort key.
type Order struct {
	Column     int
	Descending bool
	NullsFirst bool
}

// Ascending returns the order by the given columns.
func Ascending(columns ...int) []Order {
	return xslices.Map(columns, func(column int) Order { return Order{Column: column} })
}

// Sequence returns the numbers from 0 up to n.
func Sequence[T int | int32](n int) []T {
	rows := make([]T, n)
	for i := range rows {
		rows[i] = T(i)
	}
	return rows
}

// Compare compares row i of a with row j of b. It takes no notice of NULLs.
func Compare(a *batch.Column, i int, b *batch.Column, j int) int {
	switch {
	case len(a.Ints) > 0:
		return cmp.Compare(a.Ints[i], b.Ints[j])
	case len(a.Ends) > 0:
		return CompareBytes(a.Type, a.At(i), b.At(j))
	case len(a.Floats) > 0:
		return cmp.Compare(FloatBits(a.Floats[i]), FloatBits(b.Floats[j]))
	case len(a.Wides) > 0:
		return a.Wides[i].Compare(b.Wides[j])
	}
	return 0
}

func compareNullsLast(a *batch.Column, i int, b *batch.Column, j int) int {
	switch aNull, bNull := a.IsNull(i), b.IsNull(j); {
	case aNull == bNull:
		return Compare(a, i, b, j)
	case aNull:
		return 1
	}
	return -1
}

// CompareRows compares two rows of the same columns.
func CompareRows(columns []batch.Column, order []Order, i, j int32) int {
	for _, key := range order {
		c := &columns[key.Column]
		if iNull, jNull := c.IsNull(int(i)), c.IsNull(int(j)); iNull != jNull {
			if iNull == key.NullsFirst {
				return -1
			}
			return 1
		}
		if sign := Compare(c, int(i), c, int(j)); sign != 0 {
			if key.Descending {
				return -sign
			}
			return sign
		}
	}
	return 0
}

// Sort puts row numbers in order. A column with no values is passed over. Rows that tie go by how their JSON is spelled.
func Sort(rows []int32, columns []batch.Column, order []Order) {
	s := sorter{columns: columns}
	for _, key := range order {
		if c := columns[key.Column]; c.Type == batch.JSON {
			c.Type = batch.Text
			order, s.columns = append(slices.Clip(order), Order{Column: len(s.columns)}), append(slices.Clip(s.columns), c)
		}
	}
	if len(rows) > fewRows {
		s.words = useHugePages(make([]word, len(rows)))
	}
	s.sort(rows, s.words, order)
}

// A word is the next 64 bits of a row's sort key. Rows are sorted by one word, and ties by the next.
type word struct {
	bits uint64
	row  int32
}

type sorter struct {
	columns      []batch.Column
	words, spare []word
}

func (s *sorter) sort(rows []int32, words []word, order []Order) {
	for len(order) > 0 && s.columns[order[0].Column].Len() == 0 {
		order = order[1:]
	}
	if len(order) == 0 || len(rows) < 2 {
		return
	}
	if len(rows) <= fewRows || s.columns[order[0].Column].Type == batch.JSON {
		slices.SortFunc(rows, func(i, j int32) int { return CompareRows(s.columns, order, i, j) })
		return
	}
	nulls := s.columns[order[0].Column].Nulls
	split := 0
	if len(nulls) > 0 {
		for i, row := range rows {
			if nulls[row] == order[0].NullsFirst {
				rows[i], rows[split] = rows[split], row
				split++
			}
		}
	} else if !order[0].NullsFirst {
		split = len(rows)
	}
	if order[0].NullsFirst {
		s.sort(rows[:split], words[:split], order[1:])
		s.sortValues(rows[split:], words[split:], order, 0)
	} else {
		s.sortValues(rows[:split], words[:split], order, 0)
		s.sort(rows[split:], words[split:], order[1:])
	}
}

// sortValues sorts rows that are not NULL in the first column of the order, and agree in its first depth words.
func (s *sorter) sortValues(rows []int32, words []word, order []Order, depth int) {
	if len(rows) <= fewRows {
		s.sort(rows, words, order)
		return
	}
	c, flip := &s.columns[order[0].Column], uint64(0)
	if order[0].Descending {
		flip = ^flip
	}
	for i, row := range rows {
		words[i] = word{wordAt(c, int(row), depth) ^ flip, row}
	}
	s.sortWords(words)
	for i := range rows {
		rows[i] = words[i].row
	}
	for start, end := 0, 0; start < len(rows); start = end {
		bits := words[start].bits
		for end < len(rows) && words[end].bits == bits {
			end++
		}
		switch {
		case end-start == 1:
		case c.Type.IsBytes() && byte(bits^flip) > wordBytes, c.Type == batch.HugeInt && depth == 0:
			s.sortValues(rows[start:end], words[start:end], order, depth+1)
		default:
			s.sort(rows[start:end], words[start:end], order[1:])
		}
	}
}

func wordAt(c *batch.Column, row, depth int) uint64 {
	switch {
	case len(c.Ints) > 0:
		return uint64(c.Ints[row]) ^ 1<<63
	case len(c.Floats) > 0:
		return FloatBits(c.Floats[row])
	case len(c.Wides) > 0 && depth == 0:
		return uint64(c.Wides[row].Hi) ^ 1<<63
	case len(c.Wides) > 0:
		return c.Wides[row].Lo
	}
	rest := c.At(row)[depth*wordBytes:]
	if len(rest) > wordBytes {
		return binary.BigEndian.Uint64(rest)&^0xff | (wordBytes + 1)
	}
	bits := uint64(len(rest))
	for i, b := range rest {
		bits |= uint64(b) << (56 - 8*i)
	}
	return bits
}

func (s *sorter) sortWords(words []word) {
	sorted, varying := true, uint64(0)
	for i := 1; i < len(words); i++ {
		sorted = sorted && words[i-1].bits <= words[i].bits
		varying |= words[i].bits ^ words[0].bits
	}
	switch {
	case sorted:
	case len(words) < radixRows:
		slices.SortFunc(words, func(a, b word) int { return cmp.Compare(a.bits, b.bits) })
	default:
		s.radix(words, varying)
	}
}

// radix sorts by each byte in which the words differ, lowest first.
func (s *sorter) radix(words []word, varying uint64) {
	if len(s.spare) < len(words) {
		s.spare = useHugePages(make([]word, len(words)))
	}
	from, to := words, s.spare[:len(words)]
	for shift := uint(0); shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var places [256]int32
		for _, w := range from {
			places[byte(w.bits>>shift)]++
		}
		total := int32(0)
		for digit, count := range places {
			places[digit], total = total, total+count
		}
		for _, w := range from {
			digit := byte(w.bits >> shift)
			to[places[digit]] = w
			places[digit]++
		}
		from, to = to, from
	}
	if &from[0] != &words[0] {
		copy(words, from)
	}
}
