package format

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

// readDetected returns an input's detected columns, then its rows and rejects, then any notes.
func readDetected(t *testing.T, options, input string) string {
	t.Helper()
	f, found, err := detect(formatOf(t, options), "", []byte(input))
	if err != nil {
		return err.Error()
	}
	out, err := decodeFile(t, f, found.Columns, nil, []byte(input), 7)
	if err != nil {
		return err.Error()
	}
	return strings.Join(append([]string{describe(found.Columns), render(out)}, found.Notes...), "\n")
}

func TestColumnsWithOnlyDatesAreNamed(t *testing.T) {
	input := "day,dotted,midnight,mixed\n2026-03-01,31.01.2026,2026-03-01 00:00:00,2026-03-01\nN/A,28.02.2026,,2026-03-01T09:00:00Z\n"
	if _, found, err := detect(formatOf(t, "csv"), "", []byte(input)); err != nil || strings.Join(found.Dates, " ") != "day dotted" {
		t.Errorf("the dates are %v: %v", found.Dates, err)
	}
}

// Each value is surveyed alone, in both orders, as if at nodes of their own.
func TestTypesDoNotDependOnWhereValuesAre(t *testing.T) {
	for values, want := range map[string]string{
		"9 10": "BIGINT", "9 N/A - NULL #DIV/0!": "BIGINT", "- N/A": "TEXT", "9 20.5": "DOUBLE", "9 NaN": "DOUBLE", "9 oops": "TEXT",
		"true -": "BOOLEAN", "true 1": "TEXT", "2026-01-01 N/A NaN": "TIMESTAMP", "2026-01-01 5": "TEXT",
		"7 007": "TEXT", "-7 -007": "TEXT", "7 +4420": "TEXT", "0 0.5 -0.5": "DOUBLE",
		"1234 12e4": "TEXT", "12E345 7": "TEXT", "12e4 0.5": "DOUBLE", "1e+05 3": "DOUBLE", "1e-3 3": "DOUBLE",
		"1.9 1.10": "TEXT", "1.1 1.10 2.0": "TEXT", "1.10 9.99": "DOUBLE", "1.9 1.10 1.05": "DOUBLE", "9.5 10.50 12.25": "DOUBLE", "1.9 1.25": "DOUBLE",
		"1.1 1.10 2": "TEXT", "2026.1.2 2026.10.11": "TEXT", "2026.01.02": "TIMESTAMP", "12345678901234567.89 1.5": "TEXT",
		"9 . --- (null) <NA> undefined": "BIGINT", "9 .5": "DOUBLE", "INF INF": "TEXT", "INF 9": "DOUBLE", "NaN -": "DOUBLE",
		"9007199254740993 1": "BIGINT", "9007199254740993 0.5": "TEXT", "9007199254740992 0.5": "DOUBLE",
		"9223372036854775808 -1": "HUGEINT", "18446744073709551001 0.5": "TEXT", strings.Repeat("9", 39) + " 1": "TEXT",
	} {
		var forward, backward Survey
		for value := range strings.FieldsSeq(values) {
			d := formatOf(t, "csv").NewSurveyor()
			d.Decode(&batch.Chunk{}, &Layout{Delimiter: ',', Header: []string{"k", "v"}}, []byte("x,"+value), 1, testNow)
			var one Survey
			if sent, err := json.Marshal(d.Outcome().Survey); err != nil || json.Unmarshal(sent, &one) != nil {
				t.Fatal("a survey cannot be sent")
			}
			forward.Merge(&one)
			one.Merge(&backward)
			backward = one
		}
		for _, s := range []Survey{forward, backward} {
			if found, err := s.Result(); err != nil || describe(found.Columns) != "k TEXT, v "+want {
				t.Errorf("%s: got %s, %v, want %s", values, describe(found.Columns), err, want)
			}
		}
	}
}

func TestDetectedColumns(t *testing.T) {
	objects := func(key string, values ...string) (text string) {
		for _, value := range values {
			text += fmt.Sprintf("{%q:%s}\n", key, value)
		}
		return text
	}
	for _, c := range []struct{ options, input, want string }{
		{"csv", "k,v\n-,9\nN/A,N/A\nx, - \n", "k TEXT, v BIGINT\n-|9\nN/A|NULL\nx|NULL"},
		{"csv", "k,v\na,9\nb,8\nc,err\n", "k TEXT, v TEXT\na|9\nb|8\nc|err\nthe column v is TEXT, as it has 'err'…nullstr"},
		{"csv", "k,v\na,9\n# paused, for lunch\n#paused,again\nb,10\n", "k TEXT, v BIGINT\na|9\nb|10\n!4 …"},
		{"csv", "k,v\na,9\n# probes found, 22\n// moved, twice\n# of items,3\n", "k TEXT, v BIGINT\na|9\n# of items|3"},
		{"csv", "// made, today\nv\n9\nv\n10\n", "v BIGINT\n9\n10"},
		{"csv", "k,v\nlot # 4,9 # by hand\n  # paused, twice\nb,10\n", "k TEXT, v BIGINT\nlot # 4|9\nb|10"},
		{"csv & comment=;", "k,v\na;b,9;by hand\n  ;c,8\nd,10\n", "k TEXT, v BIGINT\na;b|9\nd|10"},
		{"csv", "flat\n12 #4\n", "flat TEXT\n12 #4"},
		{"csv", "#TYPE Process\r\n\"Name\"\r\n\"a\"\r\n", "Name TEXT\na"},
		{"csv", "# no rows today\n", "the input is empty…"},
		{"csv", "appVersion,conversion\n1.0,0.10\n2.1,0.25\n", "appVersion TEXT, conversion DOUBLE\n1.0|0.1\n2.1|0.25"},
		{"csv", "release\n2026.10\n2026.11\n", "release TEXT\n2026.10\n2026.11"},
		{"json", "// made\n# today\n[\n{\n\"v\":1\n}]", "v BIGINT\n1"},
		{"json", "{\"v\":1},\n// and\n{\"v\":2},\n", "v BIGINT\n1\n2"},
		{"json", objects("v", `"2.1"`, `"1.10"`), "v TEXT\n2.1\n1.10\nthe column v is TEXT…"},
		{"csv", "#made,today\nk,v\na,9\n", "k TEXT, v BIGINT\na|9"},
		{"csv", strings.Repeat("# a note; of ours\n", 300) + "k,v\na,9\n", "k TEXT, v BIGINT\na|9"},
		{"csv", "order,zip\n#1001,12345\n#1002,SW1A\n", "order TEXT, zip TEXT\n#1001|12345\n#1002|SW1A"},
		{"csv", "k,v\na,1\nk,w,v\nb,2,3\nc,4,5\nd,6,7\n", "k TEXT, v BIGINT, w BIGINT\na|1|NULL\nb|3|2\nc|5|4\nd|7|6"},
		{"csv", "p,q\na,1\nb,2\nx,y,z\n1,2,3\n1,2,3\n1,2,3\n1,2,3\n", "x BIGINT…\n\n\n\n\n2 rows with values stand above the header…"},
		{"csv", "os_version\n22.10\n22.04\n", "os_version TEXT\n22.10\n22.04"},
		{"json", objects("v", `"3.9"`, `"3.10"`, `"4"`), "v TEXT\n3.9\n3.10\n4\nthe column v is TEXT, as a number would change…"},
		{"json", objects("v", "1", "0", "true"), "v TEXT\n1\n0\ntrue\nthe column v is TEXT, as it has Booleans or times among its numbers…"},
		{"json", objects("v", "3.9", "3.10"), "v DOUBLE\n3.9\n3.1"},
		{"json", objects("v", `"0.100"`, `"-"`, `""`, `"2.250"`), "v DOUBLE\n0.1\nNULL\nNULL\n2.25"},
		{"json", objects("v", "18446744073709551615", "-2", "null"), "v HUGEINT\n18446744073709551615\n-2\nNULL"},
		{"json", objects("v", `"18446744073709551615"`), "v TEXT\n18446744073709551615"},
		{"json", objects("v", `"a"`, `"b"`, `"c"`, `"d"`, `"e"`, "[1]"), "v JSON\n\"a\"\n\n\n\n\n[1]"},
		{"json", "{\"t\":1,\"T\":2,\"T_1\":3,\"\":4}\n{\"T\":5}\n", "t BIGINT, T_2 BIGINT, T_1 BIGINT, column3 BIGINT\n1|2|3|4\nNULL|5|NULL|NULL"},
		{"json", "{\"id\":1}\n{\"ID\":2}\n", "id BIGINT\n1\n2"},
		{"logfmt", "t=1 T=-\n# note=this\nt=2 T=0.5\n", "t BIGINT, T_1 DOUBLE\n1|NULL\n2|0.5"},
	} {
		// An empty line stands for any row.
		want := strings.ReplaceAll(strings.ReplaceAll(c.want, "\n\n", "\n…\n"), "\n\n", "\n…\n")
		if got := readDetected(t, c.options, c.input); !matches(got, want) {
			t.Errorf("%.200q: got\n%s\nwant\n%s", c.input, got, want)
		}
	}
}

func TestDetectedColumnsChangeNoLaterValue(t *testing.T) {
	d, out := formatOf(t, "json").Detected(nil).NewDecoder(schemaOf("n BIGINT, x DOUBLE"), nil), &batch.Chunk{}
	input := `{"n":"007"} {"n":"12e4"} {"x":9007199254740993} {"n":1,"x":"0.50","new":1} {"bad":1,}`
	d.Decode(out, &Layout{}, []byte(strings.ReplaceAll(input, " ", "\n")), 1, testNow)
	if got := render(out); !matches(got, "1|0.5\n!1 …would change…\n!2 …would change…\n!3 …would change…\n!5 …") {
		t.Error(got)
	}
	if got := fmt.Sprint(d.Outcome().NewKeys, d.Outcome().Misfits); got != "[new] [0 1]" {
		t.Error(got)
	}
}
