package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

func TestJSON(t *testing.T) {
	nested := func(n int) string {
		return `{"x":` + strings.Repeat("[", n) + strings.Repeat("]", n) + `,"v":1}` + "\n"
	}
	checkReadings(t, []reading{
		{"large integers", "json", "id BIGINT", `{"id":9007199254740993}` + "\n" + `{"id":9007199254740992}`, "9007199254740993\n9007199254740992"},
		{"one bad line", "json", "v BIGINT", "{\"v\":1}\n{\"v\":2x\n\n{\"v\":3}", "1\n3\n!2 invalid JSON: unexpected 'x' at byte 7"},
		{"no lenient cast", "json", "v BIGINT", `{"v":"12?3"}`, "!1 column v: '12?3' is not a number"},
		{"fraction", "json", "v BIGINT", "{\"v\":1.5}\n{\"v\":2.0}\n{\"v\":3e2}", "2\n300\n!1 …not a whole number…"},
		{"quoted", "json", "v BIGINT, f DOUBLE, b BOOLEAN", `{"v":"-12","f":" 0.5","b":"TRUE"}`, "-12|0.5|true"},
		{"wrong kinds", "json", "v BIGINT", "{\"v\":true}\n{\"v\":[1]}\n{\"v\":\"\"}", "!1 …\n!2 …\n!3 …nullstr = ''"},
		{"null words", "json & nullstr=-|", "v BIGINT, s TEXT", "{\"v\":\"-\",\"s\":\"-\"}\n{\"v\":\"\",\"s\":\"a\"}", "NULL|NULL\nNULL|a"},
		{"missing and null", "json", "a TEXT, b DOUBLE", "{\"a\":null}\n{ }\n{\"b\":1,\"a\":\"\"}", "NULL|NULL\nNULL|NULL\n|1.0"},
		{"a bad row leaves nothing", "json", "a TEXT, b BIGINT, c TEXT", "{\"a\":\"x\",\"b\":\"?\",\"c\":\"y\"}\n{\"b\":1}", "NULL|1|NULL\n!1 …"},
		{"escapes", "json", "é TEXT", `{"\u00e9":"a\"\\\ud83d\ude00"}`, `a"\😀`},
		{"as text and as JSON", "json", "a TEXT, b JSON, c JSON", `{"a":{"x": 1},"b":"s\n","c":[1, 2]}`, `{"x": 1}|"s\n"|[1, 2]`},
		{"letter case", "json", "id BIGINT", "{\"ID\":1}\n{\"id\":2,\"ID\":9}\n{\"Id\":9,\"id\":3}\n{\"id\":9,\"id\":4}", "1\n2\n3\n4"},
		{"nested names are not columns", "json", "v BIGINT", `{"x":{"v":1}}`, "NULL"},
		{"cut short", "json", "v BIGINT", "{\"v\":1,\"s\":\"a\n\"}\n{\"v\":1}x\n[1]", "!1 the JSON is cut short\n!2 …\n!3 …\n!4 …not a JSON object"},
		{"objects on one line", "json", "v BIGINT", "{\"v\":1}{\"v\":2} {\"v\":3}\n{\"v\":4}", "1\n2\n3\n4"},
		{"objects on a later line", "json", "v BIGINT", "{\"v\":1}\n{\"v\":2}{\"v\":x}{\"v\":3}\n{\"v\":4}", "1\n2\n3\n4\n!2 …"},
		{"comments", "json", "v BIGINT", "# started\n{\"v\":1}\n#{\"v\":2}\n", "1"},
		{"comments above an array", "json & comment=//", "v BIGINT", "// rows\n[\n// one\n{\"v\":1}]", "1"},
		{"nginx's escapes", "json", "s TEXT", `{"s":"\x22caf\xC3\xA9\x5C \x16\xFF \\x41"}`, `"café\ \x16\xFF \x41`},
		{"broken first line", "json", "v BIGINT", "{\n{\"v\":1}\n", "1\n!1 …"},
		{"array as first line", "json", "v BIGINT", "[{\"v\":0}]\n{\"v\":1}\n", "1\n!1 …"},
		{"array", "json", "v BIGINT", `[{"v":1},{"v":"?"}, {"v":3,"s":"}\""}]`, "1\n3\n!1 …"},
		{"indented array", "json", "v BIGINT", "[\n {\n  \"v\": 1\n },\n 7,\n {\n  \"v\": 2,\n },\n {\"v\": 3}\n]\n", "1\n3\n!5 …\n!6 …"},
		{"indented objects", "json", "v BIGINT", "{\n \"v\": 1\n}\n{\n \"v\": 2\n}\n", "1\n2"},
		{"one large object", "json", "v BIGINT", "{\"rows\": [\n" + strings.Repeat("{\"v\": 1},\n", HeadSize) + "{}]}", "error: …one large JSON object…"},
		{"bare NaN", "json", "v DOUBLE, j JSON", "{\"v\":NaN,\"j\":[-inf,\"NaN\",null]}\n{\"v\":Infinity}\n{\"v\":nano}", "NaN|[\"-Infinity\",\"NaN\",null]\n…nf…|NULL\n!3 …"},
		{"not UTF-8", "json", "v BIGINT", "{\"s\":\"caf\xe9\"}", "!1 …encoding = 'windows-1252'"},
		{"depth", "json", "v BIGINT", nested(jsonscan.MaxDepth-1) + nested(jsonscan.MaxDepth), "1\n!2 the JSON nests more than 1000 deep"},
		{"length", "json", "v BIGINT", `{"s":"` + strings.Repeat("x", MaxRecord) + "\"}\n{\"v\":1}", "1\n!1 the record is longer than 4 MiB"},
		{"epochs", "json", "t TIMESTAMP", "{\"t\":1767225600.25}\n{\"t\":\"1767225600000000001\"}", "2026-01-01T00:00:00.25Z\n2026-01-01T00:00:00.000000001Z"},
		{"own numbers keep their point", "json & decimal_separator=,", "a DOUBLE, b DOUBLE", `{"a":1.234,"b":"1.234"}`, "1.234|1234.0"},
	})
}

func TestKeysThatAreDataStayBounded(t *testing.T) {
	var input []byte
	for i := range 3 * maxCachedKeys {
		input = fmt.Appendf(input, "{\"k%d\":0,\"v\":%d}\n", i, i)
	}
	d, out := formatOf(t, "json").NewDecoder(schemaOf("v BIGINT"), nil), &batch.Chunk{}
	d.Decode(out, &Layout{}, input, 1, testNow)
	for i, v := range out.Rows.Columns[0].Ints {
		if v != int64(i) {
			t.Fatalf("row %d has %d", i, v)
		}
	}
	if out.Rows.Len != 3*maxCachedKeys || len(d.keys.byText) > maxCachedKeys {
		t.Errorf("%d rows, %d keys", out.Rows.Len, len(d.keys.byText))
	}
}

// reference reads a line with jsontext, and returns a's and long's values as text.
func reference(line []byte) (string, bool) {
	duplicates := jsontext.AllowDuplicateNames(true)
	if value := jsontext.Value(line); !value.IsValid(duplicates) || value.Kind() != '{' {
		return "", false
	}
	values := map[string]string{"a": "NULL", longKey: "NULL"}
	in := jsontext.NewDecoder(bytes.NewReader(line), duplicates)
	for _, _ = in.ReadToken(); in.PeekKind() != '}'; {
		token, _ := in.ReadToken()
		name := token.String()
		value, _ := in.ReadValue()
		switch values[name] = string(value); value.Kind() {
		case 'n':
			values[name] = "NULL"
		case '"':
			text, _ := jsontext.AppendUnquote(nil, value)
			values[name] = string(text)
		}
	}
	return values["a"] + "|" + values[longKey], true
}

const longKey = "a_key_longer_than_two_words"

// FuzzJSONEqualsJSONText gives one decoder several lines, so that its guesses about keys are tried too.
func FuzzJSONEqualsJSONText(f *testing.F) {
	line := `{"a":"x\u00e9\n","b":12345678,"` + longKey + `":-1.5e3,"c":[true,{"a":null}]}`
	f.Add([]byte(line + "\n" + line + "\n" + strings.Replace(line, "words", "wordz", 1)))
	f.Add([]byte("{\"a\":1,\"b\":2}\n{\"a\": 01,\"b\":2}\n{\"a\":1,\"b\":\n{\"a\":1,}\n{ \"a\" : \"é\" , \"b\" : 2 }\r\n{\"a\":\"\\ud800\"}"))
	format, columns := formatOf(f, "json"), schemaOf("a TEXT, "+longKey+" TEXT")
	f.Fuzz(func(t *testing.T, input []byte) {
		d := format.NewDecoder(columns, nil)
		var all batch.Chunk
		d.Decode(&all, &Layout{}, input, 1, testNow)
		for name, m := range d.keys.byText {
			if m.column >= 0 && !m.exact {
				t.Skipf("%q matches only loosely", name)
			}
		}
		var want []string
		for line := range bytes.Lines(input) {
			if !jsontext.Value(line).IsValid() && (bytes.Count(line, []byte("{")) > 1 || !bytes.Equal(appendValidJSON(nil, line), line)) {
				t.Skip("may be salvaged")
			}
			if row, ok := reference(bytes.TrimLeft(line, "\x00\ufeff")); ok && bytes.Count(line, []byte("[")) < jsonscan.MaxDepth/2 {
				want = append(want, row)
			} else if ok {
				t.Skip("nests too deeply")
			}
		}
		all.Rejects = nil
		if got := render(&all); got != strings.Join(want, "\n") || all.Rows.Len != len(want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
