package format

import (
	"strings"
	"testing"
)

func TestW3C(t *testing.T) {
	const start = "#Software: Web\r\n#Fields: date time cs-uri sc-status \r\n"
	checkReadings(t, []reading{
		{"a restart with other fields", "w3c", "cs_uri TEXT, sc_status BIGINT",
			start + "2026-01-01 10:00:00 /a\"b 200 \r\n#Date: 2026-01-02\r\n#Fields: sc-status cs-uri\r\n- \"/c d\"\r\n404  -\r\n500\r\n",
			"/a\"b|200\n/c d|NULL\nNULL|404\n!8 …1 field…"},
		{"date and time", "w3c", "timestamp TIMESTAMP", start + "2026-01-01 10:00:00 /a 200\n", "2026-01-01T10:00:00Z"},
		{"tabs", "w3c", "b TEXT", "#Fields: a b\n1\tx y\n", "x y"},
		{"commas", "csv", "b TEXT", "#Version: 15\n#Fields: a,b\n1,\"x,y\"\n", "x,y"},
		{"no fields", "w3c", "b TEXT", "1 2\n", "error: no #Fields…"},
	})
	want := "date TIMESTAMP, time TEXT, cs-uri TEXT, sc-status BIGINT\n2026-01-01T00:00:00Z|10:00:00|NULL|200"
	if got := readDetected(t, "", start+"2026-01-01 10:00:00 - 200\r\n"); got != want {
		t.Error(got)
	}
}

func TestZeek(t *testing.T) {
	input := "#separator \\x09\n" + strings.ReplaceAll(`#empty_field (empty)
#unset_field -
#fields ts uid bytes ok took
#types time string count bool interval
1767225600.5 123 9 T -
1767225601.000000 "a\x09\x41" - F -
#close 2026-01-01
#unset_field ?
#fields uid ts
#types string time
(empty) ?
- ?
`, " ", "\t")
	want := "ts TIMESTAMP, uid TEXT, bytes BIGINT, ok BOOLEAN, took DOUBLE\n2026-01-01T00:00:00.5Z|123|9|true|NULL\n" +
		"2026-01-01T00:00:01Z|\"a\\x09A\"|NULL|false|NULL\nNULL||NULL|NULL|NULL\nNULL|-|NULL|NULL|NULL"
	for _, options := range []string{"", "zeek", "tsv"} {
		if got := readDetected(t, options, input); got != want {
			t.Errorf("%q: %s", options, got)
		}
	}
}
