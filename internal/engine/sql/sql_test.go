package sql

import (
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the expected output in testdata")

// A case of the transcript is a script, and then its canonical form or its error.
const (
	transcript = "testdata/scripts.txt"
	nextCase   = "\n====\n"
	answer     = "\n----\n"
)

func readCases(t testing.TB) []string {
	text, err := os.ReadFile(transcript)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), nextCase)
}

func TestTranscript(t *testing.T) {
	cases := readCases(t)
	for i, c := range cases {
		text, want, _ := strings.Cut(c, answer)
		var got string
		if script, err := Parse("q.sql", text); err != nil {
			got = err.Error()
		} else {
			got = Format(script.Statements[0])
		}
		if cases[i] = text + answer + got; got != want && !*rewrite {
			t.Errorf("%s\ngot:\n%s\nwant:\n%s", text, got, want)
		}
	}
	if *rewrite {
		if err := os.WriteFile(transcript, []byte(strings.Join(cases, nextCase)+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCreateStatements(t *testing.T) {
	script, err := Parse("", `
		CREATE SOURCE s (time TIMESTAMP(3), from STRING, watermark INT, WATERMARK FOR time AS time - INTERVAL '5' SECOND,)
		WITH (Path = 'it''s', 'a.b' = -1.5, c.d = TRUE);;
		create sink out with ();
		CREATE QUERY q INTO out WITH (weight = 100) AS WITH x AS (FROM s) FROM x`)
	if err != nil {
		t.Fatal(err)
	}
	source, query := script.Statements[0].(*CreateSource), script.Statements[2].(*CreateQuery)
	var columns batch.Schema
	for _, c := range source.Columns {
		columns = append(columns, batch.Field{Name: c.Name.Text, Type: c.Type})
	}
	want := batch.Schema{{Name: "time", Type: batch.Timestamp}, {Name: "from", Type: batch.Text}, {Name: "watermark", Type: batch.BigInt}}
	if !reflect.DeepEqual(columns, want) {
		t.Errorf("columns: %v", columns)
	}
	got := []string{
		source.Watermark.Column.Text, Format(source.Watermark.Allowance), script.Statements[1].(*CreateSink).Name.Text,
		query.Name.Text, query.Into.Text,
	}
	for _, o := range append(source.Options, query.Options...) {
		got = append(got, o.Key+"="+o.Value)
	}
	if got := strings.Join(got, "|"); got != "time|INTERVAL ('5') SECOND|out|q|out|path=it's|a.b=-1.5|c.d=true|weight=100" {
		t.Error(got)
	}
}

func TestColumnNamesAreDuckDBs(t *testing.T) {
	for text, want := range map[string]string{
		"t.a": "a", "j.a[1].b": "b", "COUNT(*)": "count_star()", "SUM(t.a)": "sum(t.a)", "max(time)": `max("time")`,
		"a+1": "(a + 1)", "-a": "-(a)", "a<>1": "(a != 1)", "a::text": "CAST(a AS VARCHAR)", "j->>'a'": "(j ->> 'a')",
		"count(distinct a)": "count(DISTINCT a)", "count(*) filter (where b)": "count_star() FILTER (WHERE b)",
		"a not in (1,2)": "(a NOT IN (1, 2))", "a is not null": "(a IS NOT NULL)", "coalesce(a,1)": "COALESCE(a, 1)",
	} {
		_, e, err := ParseExpr(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := ColumnName(e); got != want {
			t.Errorf("%s is named %s, not %s", text, got, want)
		}
	}
}

func TestScriptsAsEditorsSaveThem(t *testing.T) {
	const plain = "-- é\nSELECT a\nFROM t WHERE !"
	little, big := "\xff\xfe", "\xfe\xff"
	for _, r := range plain {
		little += string([]byte{byte(r), 0})
		big += string([]byte{0, byte(r)})
	}
	_, want := Parse("q.sql", plain)
	for _, text := range []string{
		byteOrderMark + plain, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), little, big,
	} {
		if _, err := Parse("q.sql", text); err == nil || err.Error() != want.Error() {
			t.Errorf("%q gives %v, not %v", text, err, want)
		}
	}
}

func TestRefusalsAreShortAndPrintable(t *testing.T) {
	many := func(s string) string { return strings.Repeat(s, 20_000) }
	for text, want := range map[string]string{
		"SELECT " + many("("):                           "levels deep",
		"SELECT " + many("NOT ") + "a":                  "levels deep",
		"SELECT 1" + many("+1"):                         "levels deep",
		"SELECT a" + many(".a"):                         "levels deep",
		"SELECT a" + many("::int"):                      "levels deep",
		"FROM " + many("("):                             "nest more than",
		"FROM " + many("f("):                            "nest more than",
		many("("):                                       "nest more than",
		"FROM t" + many(", t"):                          "nest more than",
		"SELECT 1" + strings.Repeat(" ", MaxScript):     "the limit is",
		"SELECT 'caf\xe9'":                              "UTF-8",
		"SELECT 1 '\x1b[2J'":                            "expected",
		"SELECT a::" + many("x"):                        "unknown type",
		"SELECT " + strings.Repeat("a,", MaxScript/3+9): "over the limit",
	} {
		_, err := Parse("", text)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2000 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%.40q gives %.300v", text, err)
		}
	}
}

func TestTheDeepestExpressionReadsBack(t *testing.T) {
	checkRoundTrip(t, "SELECT "+strings.Repeat("- ", maxHeight-1)+"a", true)
}

func FuzzParse(f *testing.F) {
	for _, c := range readCases(f) {
		text, _, _ := strings.Cut(c, answer)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkRoundTrip(t, text, false) })
}

// checkRoundTrip holds that a script is refused with a place, or else its queries' canonical text is a fixed point.
func checkRoundTrip(t *testing.T, text string, valid bool) {
	script, err := Parse("", text)
	if err != nil {
		if e, ok := errors.AsType[*Error](err); valid || !ok || e.Line < 1 || e.Column < 1 {
			t.Fatal(err)
		}
		return
	}
	for _, statement := range script.Statements {
		if q, ok := statement.(*Query); ok {
			again, err := Parse("", Format(q))
			if err != nil {
				t.Fatal(err)
			}
			if got := Format(again.Statements[0]); got != Format(q) {
				t.Fatalf("%s\nreads back as\n%s", Format(q), got)
			}
		}
	}
}
