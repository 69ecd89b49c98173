package format

import (
	"math"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

func encode(t *testing.T, options string, schema batch.Schema, rows *batch.Batch) string {
	t.Helper()
	all := optionsOf(options)
	r := all.Reader()
	e := ReadOutput(r, "").Encoder(schema)
	if all["format"] == "table" {
		e = NewEncoder("table", schema)
	} else if err := r.Err(); err != nil {
		t.Fatal(err)
	}
	return string(e.Append(e.Header(nil), rows))
}

func TestEncodeEveryType(t *testing.T) {
	schema := schemaOf("b BOOLEAN, n BIGINT, f DOUBLE, s TEXT, t TIMESTAMP, i INTERVAL, j JSON, n HUGEINT")
	rows := batch.New(schema)
	c := rows.Columns
	c[0].AppendInt(1)
	c[1].AppendInt(-9007199254740993)
	c[2].AppendFloat(math.Inf(-1))
	c[3].AppendString("é \"q\"")
	c[4].AppendInt(1767225600_500000000)
	c[5].AppendInt(90e9)
	c[6].AppendString("{\n \"a\": [1, \"b c\"]}")
	c[7].AppendWide(batch.Int128{Hi: 1})
	for i := range c {
		c[i].AppendNull()
	}
	rows.Len = 2
	for options, want := range map[string]string{
		"json": `{"b":true,"n":-9007199254740993,"f":"-Infinity","s":"é \"q\"","t":"2026-01-01T00:00:00.5Z","i":"00:01:30","j":{"a":[1,"b c"]},"n_1":18446744073709551616}
{"b":null,"n":null,"f":null,"s":null,"t":null,"i":null,"j":null,"n_1":null}
`,
		"csv": `b,n,f,s,t,i,j,n
true,-9007199254740993,-Infinity,"é ""q""",2026-01-01T00:00:00.5Z,00:01:30,"{
 ""a"": [1, ""b c""]}",18446744073709551616
,,,,,,,
`,
		"logfmt": `b=true n=-9007199254740993 f=-Infinity s="é \"q\"" t=2026-01-01T00:00:00.5Z i=00:01:30 j="{\n \"a\": [1, \"b c\"]}" n_1=18446744073709551616
b= n= f= s= t= i= j= n_1=
`,
	} {
		if got := encode(t, options, schema, rows); got != want {
			t.Errorf("%s: got\n%swant\n%s", options, got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	schema := schemaOf("s TEXT")
	for _, c := range []struct{ options, text, want string }{
		{"csv & header=false", "=1+1", "\"'=1+1\"\n"},
		{"csv & header=false", "\t@cmd", "\"'\t@cmd\"\n"},
		{"csv & header=false", "a;=1", "\"a;=1\"\n"},
		{"csv & header=false", "-1.5", "-1.5\n"},
		{"tsv & header=false & escape_formulas=false", "=1,1", "=1,1\n"},
		{"json", "\x1b[2J\u009b\x7f\xff", `{"s":"\u001b[2J\u009b\u007f\ufffd"}` + "\n"},
		{"lines", "a\nb", `a\nb` + "\n"},
		{"table", "\x1b\u202e\xff", "s\n──────────────\n" + `\x1b\u202e\xFF` + "\n"},
	} {
		rows := batch.New(schema)
		rows.Columns[0].AppendString(c.text)
		rows.Len = 1
		if got := encode(t, c.options, schema, rows); got != c.want {
			t.Errorf("%s: got %q, want %q", c.options, got, c.want)
		}
	}
}

func TestTableAligns(t *testing.T) {
	schema := schemaOf("city TEXT, n DOUBLE")
	out, err := decodeFile(t, formatOf(t, "csv"), schema, nil, []byte("city,n\n東京都,1\n,1e21\n"), 99)
	if err != nil {
		t.Fatal(err)
	}
	table := NewTable(schema)
	got := string(table.End(table.Append(table.Append(nil, out.Rows), out.Rows.Slice(0, 1))))
	if want := "city        n\n──────  ─────\n東京都    1.0\nNULL    1e+21\n東京都    1.0\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got := string(NewTable(schema).End(nil)); got != "city  n\n────  ─\n" {
		t.Errorf("with no rows: %q", got)
	}
}

func FuzzWrittenRowsReadBack(f *testing.F) {
	f.Add("a,\"b\"\r\n\tc ", int64(math.MinInt64+1e10), 0.1)
	f.Add("=é\\", int64(90061e9), 1e-300)
	schema := schemaOf("n BIGINT, s TEXT, f DOUBLE, t TIMESTAMP, i INTERVAL")
	f.Fuzz(func(t *testing.T, text string, n int64, v float64) {
		rows := batch.New(schema)
		rows.Columns[0].AppendInt(n)
		rows.Columns[1].AppendBytes(appendRepaired(nil, []byte(text+".")))
		rows.Columns[2].AppendFloat(v)
		rows.Columns[3].AppendInt(n / 2)
		rows.Columns[4].AppendInt(n / 2)
		rows.Len = 1
		for _, name := range []string{"json", "csv", "tsv", "logfmt"} {
			written := encode(t, name+" & escape_formulas=false", schema, rows)
			out, err := decodeFile(t, formatOf(t, name), schema, nil, []byte(written), 16)
			if want := render(&batch.Chunk{Rows: rows}); err != nil || render(out) != want {
				t.Errorf("%s: %q read back as %+v, %v", name, written, out, err)
			}
		}
	})
}
