package format

import (
	"strings"
	"testing"
)

const accessLine = `192.0.2.1 - ann [17/Nov/2013:06:31:30 -0500] "GET /a?b=1 HTTP/1.1" 200 512 "http://example.com/" "curl/8 (x)"`

func TestCombined(t *testing.T) {
	swap := func(old, with string) string { return strings.Replace(accessLine, old, with, 1) }
	const request, columns = "GET /a?b=1 HTTP/1.1", "method TEXT, path TEXT, protocol TEXT, status BIGINT"
	const client = "remote_addr TEXT, remote_user TEXT"
	common, _, _ := strings.Cut(accessLine, ` "http`)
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
		{"virtual host first", "combined", client, "example.com:80 " + accessLine + "\n192.0.2.7:80 " + swap("ann", "-") + "\n_ " + swap("ann", "a b") +
			"\nexample.com " + swap("192.0.2.1 - ann", "- - -"), "192.0.2.1|ann\n192.0.2.1|NULL\n192.0.2.1|a b\nNULL|NULL"},
		{"forwarded for", "combined", client, "unknown, ::1, " + accessLine + "\nexample.com 192.0.2.9, " + accessLine,
			"unknown, ::1, 192.0.2.1|ann\n192.0.2.9, 192.0.2.1|ann"},
		{"two addresses", "combined", client, "192.0.2.9 " + accessLine + "\n::1 " + accessLine + "\na b " + accessLine, "!1 …log_format\n!2 …\n!3 …"},
		{"fields after the size", "combined", "bytes BIGINT, user_agent TEXT", common + " 1042 -\n" + swap("512", "512 0.3") + "\n" + common + " " + accessLine,
			"512|NULL\n512|curl/8 (x)\n!3 …run together"},
	})
}

func TestNginx(t *testing.T) {
	const pasted = `nginx & log_format=log_format timed '$remote_addr - $remote_user [$time_local] '  # who
		'"$request" $status ${body_bytes_sent}B "$http_user_agent" $upstream_response_time $request_time';`
	const stamp = "[17/Nov/2013:06:31:30 -0500]"
	line := `::1 - - [17/Nov/2013:06:31:30 -0500] "GET / HTTP/2.0" 502 0B "a \"b\" c" 0.1, 0.2 : 0.3 0.600`
	checkReadings(t, []reading{
		{"pasted", pasted, "", line, `::1|NULL|2013-11-17T11:31:30Z|GET / HTTP/2.0|GET|/|HTTP/2.0|502|0|a "b" c|0.6|0.6`},
		{"cut short", pasted, "status BIGINT", line[:70], "!1 …after $http_user_agent"},
		{"bare", "log_format=$time_local $msec|$status", "", "17/Nov/2013:06:31:30 -0500 1384687890.123|-", "2013-11-17T11:31:30Z|2013-11-17T11:31:30.123Z|NULL"},
		{"lists", "log_format=$upstream_addr $upstream_status $upstream_response_time $upstream_bytes_sent", "",
			"a:1, b:2 : c:3 502, 404 : 200 0.100, 0.200 : - 10, 20\n- - -, - -\na:1 200 9.000 7\na:1 200 1, x 7",
			"a:1, b:2 : c:3|200|0.3|30\nNULL|NULL|NULL|NULL\na:1|200|9.0|7\n!4 …not a number…"},
		{"a list as text", `log_format="$upstream_status"`, "upstream_status TEXT", `"502, 200"`, "502, 200"},
		{"added fields", "log_format=[$time_local] $host", "host TEXT", stamp + " a\n" + stamp + ` b 0.1 "x y"` + "\n" + stamp + " c" + stamp + " d",
			"a\nb\n!3 …run together"},
		{"added after quotes", `log_format=$status "$uri"`, "", `200 "/a b" 0.1` + "\n" + `200 "/a"200 "/b"`, "200|/a b\n!2 …goes on…"},
		{"added after a list", "log_format=$status|$upstream_status", "", "200|502, 200|a b", "200|200"},
		{"added after a time", "log_format=$status $time_local", "", "200 17/Nov/2013:06:31:30 -0500 x", "200|2013-11-17T11:31:30Z"},
		{"addresses with ports", "log_format=$remote_addr:$remote_port $server_addr:$server_port", "", "2001:db8::1:5000 ::1:80\n192.0.2.1:5000 192.0.2.2:80",
			"2001:db8::1|5000|::1|80\n192.0.2.1|5000|192.0.2.2|80"},
		{"a whole URL", "log_format=$scheme://$host$request_uri $status", "", "http://a/b?c=/d 200\nhttp://_- 400 /x", "http|a|/b?c=/d|200\nhttp|_|NULL|400"},
		{"a path and its arguments", `log_format="$host$uri$is_args$args"`, "", `"a/b?c=1"` + "\n" + `"a/b--"`, "a|/b|?|c=1\na|/b-||NULL"},
		{"no quotes", "log_format=$request $status $http_user_agent $upstream_status $host", "path TEXT, status BIGINT, http_user_agent TEXT, host TEXT",
			"GET /a HTTP/1.1 200 M/5 (X, y) z 502, 200 h\n- 400 a HTTP/2 - h\nGET / 200 - - h\nGET /a b HTTP/1.1 400 - - h",
			"/a|200|M/5 (X, y) z|h\nNULL|400|a HTTP/2|h\n/|200|NULL|h\nNULL|400|NULL|h"},
		{"a space where none was expected", "log_format=$http_x_team $host", "", "a b c", "!1 …goes on…"},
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
		{"repeated parameters", "syslog", "structured_data JSON", `<1>1 - - - - - [o ip="1" x="" ip="2"][p ip="3"][o][o ip="4"]` + "\n" +
			`<1>1 - - - - - [o` + strings.Repeat(` a="1"`, 40) + `]`,
			`{"o":{"ip":["1","2","4"],"x":""},"p":{"ip":"3"}}` + "\n" + `{"o":{"a":[` + strings.Repeat(`"1",`, 39) + `"1"]}}`},
		{"structured data as text", "syslog", "structured_data TEXT", "<1>1 - - - - - [o a=\"\xff\t\"]", `{"o":{"a":"\\xFF\t"}}`},
		{"5424 of nothing", "syslog", "", "<0>1 - - - - - -", "NULL|NULL|NULL|NULL|NULL|kern|emerg|NULL|NULL"},
		{"malformed", "syslog", "", "<192>x\nhello\n<1>1 - -\n<1>1 - - - - - [a x=\"1]", "!1 …priority…\n!2 …neither…\n!3 …cut short\n!4 …structured data…"},
	})
}

func TestSyslogDialects(t *testing.T) {
	const columns = "time TIMESTAMP, host TEXT, app TEXT, pid TEXT, facility TEXT, severity TEXT, message TEXT"
	const local, utc = "2026-03-01T09:00:00Z|", "2026-03-01T10:00:00Z|"
	var readings []reading
	for line, want := range map[string]string{
		"Mar  1 10:00:00 gw daemon.warn dns[4]: a b":                 local + "gw|dns|4|daemon|warning|a b",
		"Mar  1 10:00:00 gw syslog.info syslogd started: v1":         local + "gw|NULL|NULL|syslog|info|syslogd started: v1",
		"Sun Mar  1 10:00:00 2026 kern.err kernel: [ 1.5] a":         local + "NULL|kernel|NULL|kern|err|[ 1.5] a",
		"Mar  1 10:00:00 <auth.notice> gw su[4]: a":                  local + "gw|su|4|auth|notice|a",
		"<14>Mar  1 10:00:00 mail.info smtpd: a":                     local + "mail.info|smtpd|NULL|user|info|a",
		"Mar  1 10:00:00 gw.example.info backup.sh: a":               local + "gw.example.info|backup.sh|NULL|NULL|NULL|a",
		"Mar  1 10:00:00 gw launchd[1] (x): a":                       local + "gw|launchd|1|NULL|NULL|(x): a",
		"<14>Mar  1 10:00:00 app[1]:a b":                             local + "NULL|app|1|user|info|a b",
		"Mar  1 10:00:00 gw -- MARK --":                              local + "gw|NULL|NULL|NULL|NULL|-- MARK --",
		"<14>Mar  1 10:00:00 2026 sw %%10SHELL/5/LOGIN: a":           local + "sw|%%10SHELL/5/LOGIN|NULL|user|info|a",
		"2026-03-01 10:00:00 nas smbd[4]: a":                         local + "nas|smbd|4|NULL|NULL|a",
		"2026-03-01T10:00:00+0100 2001:db8::1 app: a":                local + "2001:db8::1|app|NULL|NULL|NULL|a",
		"<187>52: RP/0/CPU0:Mar  1 10:00:00.000 : ifmgr[1]: a":       local + "NULL|ifmgr|1|local7|err|a",
		"<187>52: Mar  1 10:00:00.000: %LINK-3-UPDOWN: a: b":         local + "NULL|%LINK-3-UPDOWN|NULL|local7|err|a: b",
		"<187>52: sw1: 000049: *Mar  1 2026 10:00:00 UTC: %A-3-B: a": utc + "sw1|%A-3-B|NULL|local7|err|a",
		"<187>52: .Mar  1 10:00:00 Berlin: %A-3-B: a":                local + "NULL|%A-3-B|NULL|local7|err|a",
		"<187>52: sw1: 2y10w: %A-3-B: a":                             "NULL|sw1|%A-3-B|NULL|local7|err|a",
		"<187>52: 00:20:10: %A-3-B: a":                               "NULL|NULL|%A-3-B|NULL|local7|err|a",
		"<187>52: *Mar  1 10:00:00: debug text":                      local + "NULL|NULL|NULL|local7|err|debug text",
		"<187>: 2026 Mar  1 10:00:00 UTC: %A-3-B: a":                 utc + "NULL|%A-3-B|NULL|local7|err|a",
		"<187>sw1: 2026 Mar  1 10:00:00 CET: %A-3-B: a":              local + "sw1|%A-3-B|NULL|local7|err|a",
		"<187>Mar  1 10:00:00 GMT: %A-3-B: a":                        utc + "NULL|%A-3-B|NULL|local7|err|a",
		"<166>Mar 01 2026 10:00:00 fw : %ASA-6-1: a":                 local + "fw|%ASA-6-1|NULL|local4|info|a",
		"<166>2026-03-01T10:00:00Z: %ASA-6-1: a":                     utc + "NULL|%ASA-6-1|NULL|local4|info|a",
		"*Mar  1 10:00:00: %A-3-B: a":                                local + "NULL|%A-3-B|NULL|NULL|NULL|a",
		"Mar  1 10:00:00 192.0.2.1 52: *Jan  1 00:00:09: %A-3-B: a":  local + "192.0.2.1|%A-3-B|NULL|NULL|NULL|a",
		"<14>app: 12: a":                                       "NULL|NULL|app|NULL|user|info|12: a",
		"<14>backup: Mar  1 10:00:00 done":                     "NULL|NULL|backup|NULL|user|info|Mar  1 10:00:00 done",
		"<14>1 2026-03-01T10:00:00Z host app web.3 - State up": utc + "host|app|web.3|user|info|State up",
		"1 2026-03-01T10:00:00Z gw app 4 - - a":                utc + "gw|app|4|NULL|NULL|a",
		"41 <14>1 2026-03-01T10:00:00Z gw app 4 - - a":         utc + "gw|app|4|user|info|a",
		"12: not syslog":                                       "!1 …neither…",
	} {
		readings = append(readings, reading{line, "syslog & timezone=+01:00", columns, line, want})
	}
	checkReadings(t, readings)
}

func TestSyslogIsToldFromOtherLogs(t *testing.T) {
	for line, want := range map[string]bool{
		"2026-03-01T10:00:00Z 192.0.2.1 sshd: a":          true,
		"2026-03-01T10:00:00Z DC01 sshd: a":               true,
		"2026-03-01T10:00:00Z NAS sshd[4]: a":             true,
		"2026-03-01 10:00:00 nas sshd[4]: a":              true,
		"Mar  1 10:00:00 gw last message repeated":        true,
		"Sun Mar  1 10:00:00 2026 kern.err kernel: a":     true,
		"000049: *Mar  1 10:00:00: %A-3-B: a":             true,
		"2026-03-01T10:00:00Z INFO server: a":             false,
		"2026-03-01T10:00:00Z info server: a":             false,
		"2026-03-01T10:00:00Z [main] server: a":           false,
		"2026-03-01 10:00:00 job done: a":                 false,
		"Sun Mar  1 10:00:00 2026 Initialization is done": false,
	} {
		if name, err := formatOf(t, "").DetectName("a.log", []byte(line+"\n")); err != nil || name == "syslog" != want {
			t.Errorf("%s is read as %s: %v", line, name, err)
		}
	}
}

func TestLogParsersTakeAnyPrefixOfALine(t *testing.T) {
	for options, line := range map[string]string{
		"syslog":                   `<187>52: sw1: *Sun Mar  1 2026 10:00:00 UTC: <a.b> c[1]: %A-3-B: a`,
		"syslog & timezone=UTC":    `12 <1>1 - - - - - [o a="1" a="\""][p] x`,
		"syslog & timezone=+01:00": `2026-03-01 10:00:00 h : 52: 2026 Mar  1 10:00:00 CET: %A-3-B: a`,
		"combined":                 "h:80 ::1, " + accessLine,
		"log_format=$host$uri$is_args$args $request $http_user_agent $upstream_status $time_local": "a/b?c GET / HTTP/1.1 a b 1, 2 : 3 17/Nov/2013:06:31:30 -0500 x",
	} {
		f := formatOf(t, options)
		for end := 1; end <= len(line); end++ {
			if out, err := decodeFile(t, f, f.Columns(), nil, []byte(line[:end]), end); err != nil || out.Rows.Len+len(out.Rejects) != 1 {
				t.Errorf("%q is neither a row nor a reject: %v", line[:end], err)
			}
		}
	}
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
