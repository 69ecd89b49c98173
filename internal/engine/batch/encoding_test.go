package batch

import (
	"bytes"
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirstream/weir/internal/wire"
)

func drawColumn(t *rapid.T, typ Type, rows int) Column {
	c := Column{Type: typ}
	unit := rapid.SampledFrom([]int64{1, 1000, 1e9}).Draw(t, "unit")
	for range rows {
		switch {
		case rapid.IntRange(0, 9).Draw(t, "null") == 0:
			c.AppendNull()
		case typ.IsBytes():
			c.AppendString(rapid.String().Draw(t, "text"))
		case typ == Double:
			c.AppendFloat(math.Float64frombits(rapid.Uint64().Draw(t, "float")))
		case typ == HugeInt:
			c.AppendWide(Int128{rapid.Int64().Draw(t, "hi"), rapid.Uint64().Draw(t, "lo")})
		default:
			c.AppendInt(rapid.Int64().Draw(t, "int") / unit * unit)
		}
	}
	return c
}

func drawBatch(t *rapid.T) *Batch {
	b := &Batch{Len: rapid.IntRange(0, 20).Draw(t, "rows")}
	for typ := Boolean; typ <= HugeInt; typ++ {
		b.Columns = append(b.Columns, drawColumn(t, typ, b.Len))
	}
	return b
}

func requireSame(t *rapid.T, got, want *Batch) {
	if got.Len != want.Len {
		t.Fatalf("%d rows, want %d", got.Len, want.Len)
	}
	for i := range want.Columns {
		g, w := &got.Columns[i], &want.Columns[i]
		for row := range want.Len {
			same := g.IsNull(row) == w.IsNull(row)
			switch {
			case w.Type.IsBytes():
				same = same && bytes.Equal(g.At(row), w.At(row))
			case w.Type == Double:
				same = same && math.Float64bits(g.Floats[row]) == math.Float64bits(w.Floats[row])
			case w.Type == HugeInt:
				same = same && g.Wides[row] == w.Wides[row]
			default:
				same = same && g.Ints[row] == w.Ints[row]
			}
			if !same {
				t.Fatalf("%s differs in row %d", w.Type, row)
			}
		}
	}
}

func TestBatchSurvivesEncodingAndCompression(t *testing.T) {
	packer := wire.NewPacker()
	rapid.Check(t, func(t *rapid.T) {
		want := drawBatch(t)
		var w wire.Writer
		want.Encode(&w)
		data, err := packer.Unpack(packer.Pack(w.Data))
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode(&wire.Reader{Data: data})
		if err != nil {
			t.Fatal(err)
		}
		requireSame(t, got, want)
	})
}

func TestSlicesAppendToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawBatch(t)
		cut := rapid.IntRange(0, want.Len).Draw(t, "cut")
		got := want.Slice(0, want.Len)
		got.Truncate(cut)
		got.Append(want.Slice(cut, want.Len))
		requireSame(t, got, want)
	})
}

func TestInt128AgreesWithBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sum, want := Int128{}, new(big.Int)
		for _, v := range rapid.SliceOf(rapid.Int64()).Draw(t, "values") {
			sum = sum.Add(Widen(v))
			want.Add(want, big.NewInt(v))
		}
		if got := string(sum.AppendDigits(nil)); got != want.String() {
			t.Fatalf("got %s, want %s", got, want)
		}
		if back, ok := FromBig(want); !ok || back != sum {
			t.Fatalf("FromBig(%s) = %v, %v", want, back, ok)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for seed := range 4 {
		var w wire.Writer
		rapid.Custom(drawBatch).Example(seed).Encode(&w)
		f.Add(w.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Decode(&wire.Reader{Data: data})
		if err != nil {
			return
		}
		for i := range b.Columns {
			if copied := b.Slice(0, b.Len); copied.Columns[i].Len() != b.Len {
				t.Fatalf("column %d has %d of %d rows", i, copied.Columns[i].Len(), b.Len)
			}
		}
	})
}
