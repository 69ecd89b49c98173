package format

import (
	"strings"
	"testing"
)

const accessLine = `192.0.2.1 - ann [17/Nov/2013:06:31:30 -0500] "GET /a?b=1 HTTP/1.1" 200 512 "http://example.com/" "curl/8 (x)"`

func TestCombined(t *testing.T) {
	swap := func(old, with string) string { return strings.Replace(accessLine, old, with, 1) }
	const request, columns = "GET /a?b=1 HTTP/1.1", "method TEXT, path TEXT, protocol TEXT, status BIGINT"
	checkReadings(t, []reading{
		{"all", "combined", "", accessLine + " \r\n", "192.0.2.1|ann|2013-11-17T11:31:30Z|GET|/a?b=1|HTTP/1.1|200|512|http://example.com/|curl/8 (x)"},
		{"common", "combined", "", `::1 - - [17/Nov/2013:06:31:30 +0000] "" 400 -`, "::1|NULL|2013-11-17T06:31:30Z|NULL|NULL|NULL|400|NULL|NULL|NULL"},
		{"a user with a space", "combined", "remote_user TEXT", swap("ann", "ann lee") + "\n192.0.2.9 - " + accessLine, "ann lee\n!2 …"},
		{"no protocol", "combined", columns, swap(request, "GET /"), "GET|/|NULL|200"},
		{"not a request", "combined", columns, swap(request, `\x16\x03 \x01`) + "\n" + swap(request, "GET /a b") + "\n" + swap(request, "-"),
			"NULL|NULL|NULL|200\nNULL|NULL|NULL|200\nNULL|NULL|NULL|200"},
		{"escapes", "combined", "user_agent TEXT", swap("(x)", `\"x\" \x22\xC3\xA9\x1B\xFF \\`), `curl/8 "x" "é\x1B\xFF \`},
		{"escapes in some lines", "combined", "user_agent TEXT", strings.Repeat(accessLine+"\n"+swap("x)", `\"`)+"\n", 2), "curl/8 (x)\ncurl/8 (\"\ncurl/8 (x)\ncurl/8 (\""},
		{"long address", "combined", "remote_addr TEXT", swap("192.0.2.1", "2001:db8:0:1::10") + "\n" + swap("192.0.2.1", "192.168.100.200"), "2001:db8:0:1::10\n192.168.100.200"},
		{"raw bytes", "combined", "user_agent TEXT", swap("(x)", "\xff"), `curl/8 \xFF`},
		{"further fields", "combined", "status BIGINT", accessLine + ` "10.0.0.1" 0.003`, "200"},
		{"cut short", "combined", "status BIGINT", accessLine[:len(accessLine)-3], "!1 …cut short"},
		{"run together", "combined", "status BIGINT", accessLine + accessLine + "\n" + accessLine[:len(accessLine)-3] + accessLine, "!1 …\n!2 …"},
		{"bad size", "combined", "status BIGINT", swap("512", "5x2"), "!1 …"},
		{"bad date", "combined", "time TIMESTAMP", swap("17/Nov", "31/Nov"), "!1 …not a date and time that exists"},
		{"virtual host first", "combined", "", "example.com:80 " + accessLine, "!1 …log_format"},
	})
}

func TestNginx(t *testing.T) {
	const pasted = `nginx & log_format=log_format timed '$remote_addr - $remote_user [$time_local] '  # who
		'"$request" $status ${body_bytes_sent}B "$http_user_agent" $upstream_response_time $request_time';`
	line := `::1 - - [17/Nov/2013:06:31:30 -0500] "GET / HTTP/2.0" 502 0B "a \"b\" c" 0.1, 0.2 : 0.3 0.600`
	checkReadings(t, []reading{
		{"pasted", pasted, "", line, `::1|NULL|2013-11-17T11:31:30Z|GET / HTTP/2.0|GET|/|HTTP/2.0|502|0|a "b" c|0.1, 0.2 : 0.3|0.6`},
		{"cut short", pasted, "status BIGINT", line[:70], "!1 …after $http_user_agent"},
		{"bare", "log_format=$time_local $msec|$status", "", "17/Nov/2013:06:31:30 -0500 1384687890.123|-", "2013-11-17T11:31:30Z|2013-11-17T11:31:30.123Z|NULL"},
		{"escape=json", `log_format=escape=json '"$uri" "$status"'`, "", `"/\u00e9\"" ""`, `/é"|NULL`},
	})
}

func TestSyslog(t *testing.T) {
	checkReadings(t, []reading{
		{"no year", "syslog & timezone=+08:00", "", "<34>Dec 31 23:59:58 gate su[12]: no: luck", "2026-12-31T15:59:58Z|gate|su|12|NULL|auth|crit|no: luck|NULL"},
		{"just into next year", "syslog", "ts TIMESTAMP, msg TEXT", "Jan  1 00:00:01 gate last message repeated", "2027-01-01T00:00:01Z|last message repeated"},
		{"leap day", "syslog", "time TIMESTAMP", "Feb 29 01:00:00 gate a: b", "2024-02-29T01:00:00Z"},
		{"with a year, no host", "syslog", "time TIMESTAMP, host TEXT, app TEXT", "<13>Mar 3 2020 01:00:00 cron: b", "2020-03-03T01:00:00Z|NULL|cron"},
		{"rsyslog file", "syslog", "time TIMESTAMP, severity TEXT, pid BIGINT", "2026-03-01T10:00:00.5+01:00 gate sshd[7]: hi", "2026-03-01T09:00:00.5Z|NULL|7"},
		{"codes", "syslog", "facility BIGINT, severity BIGINT, time TIMESTAMP, message TEXT", "<165>just text", "20|5|NULL|just text"},
		{"5424", "syslog", "", `<165>1 2003-10-11T22:14:15.003Z m app - ID47 [a@1 x="1" y="q\"\]"][b] ` + bom + "hi",
			`2003-10-11T22:14:15.003Z|m|app|NULL|ID47|local4|notice|hi|{"a@1":{"x":"1","y":"q\"]"},"b":{}}`},
		{"5424 of nothing", "syslog", "", "<0>1 - - - - - -", "NULL|NULL|NULL|NULL|NULL|kern|emerg|NULL|NULL"},
		{"malformed", "syslog", "", "<192>x\nhello\n<1>1 - -\n<1>1 - - - - - [a x=\"1]", "!1 …priority…\n!2 …neither…\n!3 …cut short\n!4 …structured data…"},
	})
}

func TestLogfmtAndLines(t *testing.T) {
	const columns = "msg TEXT, n BIGINT, ok BOOLEAN"
	checkReadings(t, []reading{
		{"pairs", "logfmt", columns, "N=1 msg=\"a \\\"b\\\"\" ok x=y=z\n\nn= msg=a=b\r\nmsg=\"\"", "a \"b\"|1|true\na=b|NULL|NULL\n|NULL|NULL"},
		{"malformed", "logfmt", columns, "plain words\nmsg=\"open\n=1\nmsg=\"a\"b\nn=x", "!1 …\n!2 …\n!3 …\n!4 …\n!5 …"},
		{"lines", "lines", "", bom + " a \r\n\nb\rc\xff", " a \n\nb\rc\\xFF"},
		{"typed lines", "lines", "n BIGINT", "1\nx\n", "1\n!2 …"},
	})
}
