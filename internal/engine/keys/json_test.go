package keys

import (
	"cmp"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

func TestJSONIsOrderedAndMatchedByValue(t *testing.T) {
	// Each entry has the spellings of one value.
	ascending := [][]string{
		{`"-Infinity"`}, {`"10"`}, {`"9"`},
		{"-9007199254740993"}, {"-9007199254740992"}, {"-10"}, {"-2"}, {"0", "-0", "0.0"}, {"0.5", "5e-1"}, {"9"}, {"10"}, {"20", "2e1", " 20.0 "},
		{`"Infinity"`}, {`"NaN"`}, {`"hall"`, `"h\u0061ll"`}, {`"hall\n"`, `"hall\u000a"`}, {`"hall 2"`},
		{"[]", "[ ]"}, {"[1]"}, {"[1,9]", "[1, 9.0]"}, {"[1,9,1]"}, {"[1,10]"}, {"[1,null]"}, {"[[1],2]"}, {"[[1,0]]"},
		{"false"}, {"true"}, {`{"a":9,"b":1}`, `{"a": 9, "b": 1}`}, {`{"a":9}`}, {`{"a":10}`}, {"null"},
	}
	var c Canonicalizer
	for i, some := range ascending {
		for j, others := range ascending {
			for _, a := range some {
				for _, b := range others {
					if got := CompareBytes(batch.JSON, []byte(a), []byte(b)); got != cmp.Compare(i, j) {
						t.Errorf("%s compares with %s as %d", a, b, got)
					}
					form := string(c.Of([]byte(a)))
					if (form == string(c.Of([]byte(b)))) != (i == j) || c.Equal([]byte(a), []byte(b)) != (i == j) {
						t.Errorf("%s and %s are matched wrongly", a, b)
					}
				}
			}
		}
	}
}

func TestATableShowsOneSpellingWhicheverCameFirst(t *testing.T) {
	spellings := []string{`{"a":1,"b":2}`, `{"b":2,"a":1}`, `{"a":1,"b":2,"c":null}`}
	for first := range spellings {
		table := NewTable([]batch.Type{batch.JSON})
		for i := range spellings {
			c := batch.Column{Type: batch.JSON}
			c.AppendBytes([]byte(spellings[(first+i)%len(spellings)]))
			table.Add(nil, []batch.Column{c}, 1)
		}
		if got := string(table.Take([]int32{0}).Columns[0].At(0)); table.Len() != 1 || got != spellings[2] {
			t.Errorf("there are %d keys, and the first is %s", table.Len(), got)
		}
	}
}
