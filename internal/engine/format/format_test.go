package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

func TestWrongOptions(t *testing.T) {
	for options, want := range map[string]string{
		"jsno": "did you mean json?", "json & delimiter=;": "unknown option delimiter", "csv & delimiter=ab": "one ASCII character",
		"timezone=Local": "unknown timezone", "timezone=Mars/Base": "unknown timezone", "skip=-1": "not a number of lines",
		"time_format=yyyy-MM-dd": "a month and a day", "time_format=%d %m %Q": "%Q is not known", "nginx": "log_format is missing",
		"log_format=%h %l": "no nginx variables", "log_format=$host$pid": "nothing parts $host", "json & log_format=$a": "format = 'nginx'",
		"multiline=jav": "unknown multiline", "multiline=^(": "missing closing", "csv & multiline=true": "lines, syslog",
	} {
		r := optionsOf(options).Reader()
		Read(r)
		if err := r.Done(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
	if err := formatOf(t, "combined").Check(schemaOf("staus BIGINT")); err == nil || !strings.Contains(err.Error(), "did you mean status?") {
		t.Errorf("a misspelt column gave %v", err)
	}
}

func TestDetect(t *testing.T) {
	for _, c := range []struct{ path, input, want string }{
		{"a", "{\"a\":1,\"b\":null}\n{\"bad\":\n{\"A\":1.5,\"c\":true,\"d\":[1],\"e\":\"2026-01-01 10:00:00\"}\n", "json: a DOUBLE, b TEXT, c BOOLEAN, d JSON, e TIMESTAMP"},
		{"a.JSON.gz", `{"n":"200","zip":"01234","big":12345678901234567890,"word":"true","nan":"nan"}`, "json: n BIGINT, zip TEXT, big HUGEINT, word TEXT, nan DOUBLE"},
		{"a", "[\n{\"a\":1},\n{\"a\":\"x\"}]", "json: a TEXT"},
		{"a", "a,b,,a\n1,x,2,+4420\n2.5,3,3,+4421\nNaN,,,\n", "csv: a DOUBLE, b TEXT, column2 BIGINT, a_1 TEXT"},
		{"a", `{"a":"` + strings.Repeat("x", HeadSize) + `"}`, "json: a TEXT"},
		{"a.csv", "x,1\ny,2\n", "csv: column0 TEXT, column1 BIGINT"},
		{"a.csv", "name,2025,2024\nx,1,2\n", "csv: name TEXT, 2025 BIGINT, 2024 BIGINT"},
		{"a.csv", "x,2024,2025\ny,2015,2018\n", "csv: column0 TEXT, column1 BIGINT, column2 BIGINT"},
		{"a.csv", ",v\n0,1\n1,2\n", "csv: column0 BIGINT, v BIGINT"},
		{"a.csv", "status\n200\n", "csv: status BIGINT"},
		{"a.csv", "a,b\nx,y\n", "csv: a TEXT, b TEXT"},
		{"a.csv", "d,v\n01/02/2026,\"1,2\"\nsoon,\n", "csv: d TEXT, v TEXT"},
		{"a.csv", "d,v\n01/02/2026,1\n", "column d: '01/02/2026' is ambiguous…time_format…"},
		{"a.csv", "d,v\n1/2/26,1\n", "column d: '1/2/26' is ambiguous…%y…"},
		{"a.json", `{"d":"01/02/2026"}`, "column d: '01/02/2026' is ambiguous…time_format…"},
		{"a.csv", "Report, January\n\nid,v\n1,2\n3,4\n", "csv: id BIGINT, v BIGINT"},
		{"a.csv", "Exported,2026-01-01\nBy,Ada\n,\nid,v\n1,2\n", "csv: id BIGINT, v BIGINT"},
		{"a.csv", "# sizes\n# of parts, in mm\nid,v\n1,2\n", "csv: id BIGINT, v BIGINT"},
		{"a.csv", "#,v\n1,2\n3,4\n", "csv: # BIGINT, v BIGINT"},
		{"a.csv", "k,v\nx,1\n\ny,some\nz,2\n", "csv: k TEXT, v TEXT"},
		{"a.log", "2026-01-01 10:00:00,123 INFO started\n2026-01-01 10:00:01,456 WARN slow\n", "lines: line TEXT"},
		{"a.log", "2026-01-01 10:00:00,123\n2026-01-01 10:00:01,456\n", "csv: column0 TIMESTAMP, column1 BIGINT"},
		{"a.csv", "d;v\na;7\nb;1.234\n", "column v: '1.234' is ambiguous…decimal_separator…"},
		{"a.csv", "t,v\nUTC,kg\n2026-01-01,1\n2026-01-02,2\nTotal,3\n", "csv: t TIMESTAMP, v BIGINT"},
		{"a.log.1", "Starting worker;please wait\nConnected;2 jobs waiting\n", "lines: line TEXT"},
		{"a.log", "user,last action\nada,9\n", "csv: user TEXT, last action BIGINT"},
		{"a.txt", "First Name,City\nAda,Rome\n", "csv: First Name TEXT, City TEXT"},
		{"a.tsv", "a b\tc,d\n1\t2\n", "tsv: a b BIGINT, c,d BIGINT"},
		{"a.log", "junk\n" + accessLine + "\n" + accessLine, "combined: remote_addr TEXT…"},
		{"a.log", "Oct 11 22:14:15 gate su: a=b\n", "syslog: time TIMESTAMP…"},
		{"a.log", "ts=2026-01-01T00:00:00Z n=1\n", "logfmt: ts TIMESTAMP, n BIGINT"},
		{"a.log", "2026-01-01T00:00:00Z INFO started, port=1\n2026-01-01T00:00:01Z WARN slow, n=2\n", "lines: line TEXT"},
		{"a.csv", "", "…the input is empty…"},
		{"a", "\n", "…set format…"},
		{"a.json", "a,b\n", "the line is not a JSON object"},
		{"a.log", "Waking up, one moment\nAwake, 3 tasks\n", "lines: line TEXT"},
		{"a.log", "INFO | up\nWARN | slow\n", "lines: line TEXT"},
		{"a", "city, n\nOslo, 3\n", "csv: city TEXT, n BIGINT"},
		{"a", "city,land\nOslo,Norway\n", "csv: city TEXT, land TEXT"},
		{"a", "# one\n# two\n# three\n{\"a\":1}\n", "json: a BIGINT"},
		{"a.csv", "x,N/A\ny,2\n", "csv: column0 TEXT, column1 BIGINT"},
	} {
		f, found, err := detect(formatOf(t, ""), c.path, []byte(c.input))
		got := f.name + ": " + describe(found.Columns)
		if err != nil {
			got = err.Error()
		}
		if !matches(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.input, got, c.want)
		}
	}
}

func TestBeginWaitsForAWholeHeader(t *testing.T) {
	f, columns := formatOf(t, "csv"), schemaOf("a TEXT, n BIGINT")
	for _, head := range []string{"", "\xef", "a,", "a,n\r", "Title\n", "Title\n\na"} {
		if _, err := f.Begin([]byte(head), false, columns); !errors.Is(err, ErrShort) {
			t.Errorf("%q gave %v", head, err)
		}
	}
	if l, err := f.Begin([]byte("Title\n\na,n\nx,"), false, columns); err != nil || l.Offset != 11 || l.Line != 4 {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestPositionsCountRawBytes(t *testing.T) {
	wide := func(text string) []byte { return []byte(inUTF16(text, binary.LittleEndian)) }
	l, block := &Layout{Encoding: utf16LE, Delimiter: ','}, wide("\"😀\nਊ\",1\nb,2\nc")
	f := formatOf(t, "csv")
	got := []int{l.LineEnd(block), f.First(l, block, 1), f.Cut(l, block, false), f.First(l, block, 9)}
	want := []int{len(wide("\"😀\n")), len(wide("\"😀\nਊ\",1\n")), len(block) - 2, len(block)}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMessages(t *testing.T) {
	const columns = "msg TEXT, pid BIGINT"
	for _, c := range []struct{ options, message, want string }{
		{"json", `{"msg":"a","pid":1}`, "a|1"},
		{"json", "{\n \"pid\": 1\n}\n", "NULL|1"},
		{"json", "{\"msg\":\"a\"}\n{\"pid\":x}\n{\"pid\":2}", "a|NULL\nNULL|2\n!0 …"},
		{"json", bom + `[{"pid":1},{"pid":2}]`, "NULL|1\nNULL|2"},
		{"json", "[]", ""},
		{"json", `[null,{"pid":1},7,"a,{",{"pid":2},[],oops,{"pid":3}]`, "NULL|1\nNULL|2\nNULL|3\n!0 …\n!0 …\n!0 …\n!0 …"},
		{"json", `[{"pid":x},{"pid":1}]`, "NULL|1\n!0 …"},
		{"json", `[{"pid":0,{"pid":1},{"msg":"open},{"pid":2}]`, "NULL|1\nNULL|2\n!0 …\n!0 …"},
		{"json", `[{"in":[{"pid":8},{"pid":9}],},{"pid":1}]`, "NULL|1\n!0 …"},
		{"json", `{"pid":0,}{"pid":1}{"pid":2}`, "NULL|1\nNULL|2\n!0 …"},
		{"json", `{"pid":0{"pid":1}{"msg":"open}{"pid":2}`, "NULL|1\nNULL|2\n!0 …\n!0 …"},
		{"json", "{\n \"pid\": x\n}\n{\n \"pid\": 1\n}", "NULL|1\n!0 …"},
		{"json", "21.5", "!0 …not a JSON object"},
		{"csv", "a,1", "a|1"},
		{"csv", "a,1\nb,2\n", "a|1\nb|2"},
		{"csv", "pid;msg\n1;a\n", "a|1"},
		{"syslog", "<13>Jan 1 00:00:00 h app[1]: two\n lines\n\x00", "two\n lines|1"},
		{"json", `{"pid":1}null{"pid":2} null null`, "NULL|1\nNULL|2\n!0 …\n!0 …\n!0 …"},
		{"json", `null {"pid":1}{"pid":2}7 {"pid":3}`, "NULL|1\nNULL|2\nNULL|3\n!0 …\n!0 …"},
		{"syslog", "<13>a[1]: x\n<13>a[2]: y\n", "x|1\ny|2"},
	} {
		var out batch.Chunk
		formatOf(t, c.options).NewDecoder(schemaOf(columns), nil).DecodeMessage(&out, []byte(c.message), testNow)
		if got := render(&out); !matches(got, c.want) || len(out.Lines) > 0 {
			t.Errorf("%q: got %q, want %q", c.message, got, c.want)
		}
	}
}

func TestASocketsSyslogFrameIsOneEvent(t *testing.T) {
	var out batch.Chunk
	formatOf(t, "syslog").Framed().NewDecoder(schemaOf("msg TEXT"), nil).DecodeMessage(&out, []byte("<13>a[1]: sent\n<html>\n<13>b\n"), testNow)
	if got := render(&out); got != "sent\n<html>\n<13>b" {
		t.Errorf("got %q", got)
	}
}

func TestSeen(t *testing.T) {
	d := formatOf(t, "json").NewDecoder(schemaOf("a TEXT, b TEXT, c TEXT"), nil)
	d.DecodeMessage(&batch.Chunk{}, []byte(`{"a":null,"C":1}`), testNow)
	if !slices.Equal(d.Seen(), []bool{true, false, true}) {
		t.Error(d.Seen())
	}
}

// FuzzFormats checks that no input panics, and that neither where blocks are cut nor which columns are needed changes
// what is read and rejected.
func FuzzFormats(f *testing.F) {
	const columns = "city TEXT, n BIGINT, temp DOUBLE, t TIMESTAMP, j JSON, ok BOOLEAN, i INTERVAL"
	var formats []*Format
	for _, options := range []string{
		"csv", "tsv", "json", "logfmt", "combined", "syslog & timezone=Europe/Berlin", "lines", `log_format=$time_local "$request" $upstream_addr $status`,
		"w3c", "zeek", "cri", "docker & multiline=true", "lines & multiline=^a", "csv & comment=#",
	} {
		formats = append(formats, formatOf(f, options))
	}
	for _, table := range savedTables() {
		f.Add(uint8(0), uint8(3), []byte(table))
	}
	for i, seed := range []string{
		"city,t,i\n\"a\n\"\"b\",1/13/2026 1:00 PM,1 day\n\"c,,\n", "city\tj\n\"a\t[1]\n", "[{\"n\":1,\n\"t\":\"2026-01-01T00:00:00+01:00\"},\n{\"j\":{}}]",
		`city="a\n" n=1e3 ok t=1767225600.5`, accessLine, "<1>1 - h a - - [a b=\"c\"] m\nOct 25 02:30:00 h a[1]: m", "a\r\n\n",
		`17/Nov/2013:06:31:30 -0500 "GET /\x22" a, b 200`,
		"#Fields: city n\na 1\n#Fields: n city\n- \"b c\"\n", "#fields\tcity\tn\n#types\tstring\tcount\n(empty)\t1\n",
		"2026-01-01T00:00:00Z stdout P a\n2026-01-01T00:00:00Z stderr F b\n2026-01-01T00:00:00Z stdout F c\n",
		`{"log":" a\n","stream":"stdout","time":"2026-01-01T00:00:00Z"}`, "a\n b\na\n", "city,n\n#\"\nn,city\n1,a\n",
	} {
		f.Add(uint8(i), uint8(0), []byte(seed))
	}
	detector := formatOf(f, "")
	f.Fuzz(func(t *testing.T, which, step uint8, input []byte) {
		format, original := formats[int(which)%len(formats)], string(input)
		schema := format.Columns()
		if schema == nil {
			schema = schemaOf(columns)
		}
		if named, found, err := detect(format, "", input); err == nil && step%2 == 1 {
			format, schema = named, found.Columns
		}
		if name, err := detector.DetectName("", input); err == nil && name == "" {
			t.Error("no format and no error")
		}
		var message batch.Chunk
		format.NewDecoder(schema, nil).DecodeMessage(&message, input, testNow)
		whole, err := decodeFile(t, format, schema, nil, input, len(input))
		if err != nil {
			return
		}
		pieces, _ := decodeFile(t, format, schema, nil, input, int(step)+1+len(input)/64)
		if a, b := fmt.Sprint(render(whole), whole.Lines), fmt.Sprint(render(pieces), pieces.Lines); a != b {
			t.Errorf("whole:\n%s\nin pieces:\n%s", a, b)
		}
		unneeded, _ := decodeFile(t, format, schema, make([]bool, len(schema)), input, len(input))
		if !reflect.DeepEqual(unneeded.Rejects, whole.Rejects) || unneeded.Rows.Len != whole.Rows.Len || unneeded.Rows.Size() > 0 {
			t.Errorf("with no column needed: %v, not %v", unneeded.Rejects, whole.Rejects)
		}
		if string(input) != original {
			t.Error("the input was changed")
		}
	})
}
