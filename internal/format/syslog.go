package format

import (
	"bytes"
	"errors"
	"strings"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/jsonscan"
	"github.com/weirstream/weir/internal/format/scalar"
)

// The fields of a syslog event, in the order of syslogColumns.
const (
	syslogTime = iota
	syslogHost
	syslogApp
	syslogProcess
	syslogID
	syslogFacility
	syslogSeverity
	syslogMessage
	syslogData
)

func syslogColumns() batch.Schema {
	return batch.Schema{
		{Name: "time", Type: batch.Timestamp}, {Name: "hostname", Type: batch.Text}, {Name: "appname", Type: batch.Text},
		{Name: "procid", Type: batch.Text}, {Name: "msgid", Type: batch.Text},
		{Name: "facility", Type: batch.Text}, {Name: "severity", Type: batch.Text},
		{Name: "message", Type: batch.Text}, {Name: "structured_data", Type: batch.JSON},
	}
}

// syslogName turns the names that other tools give the fields into ours.
func syslogName(name string) string {
	switch strings.ToLower(name) {
	case "timestamp", "ts":
		return "time"
	case "host":
		return "hostname"
	case "app", "app_name", "program":
		return "appname"
	case "pid":
		return "procid"
	case "msg":
		return "message"
	}
	return name
}

var (
	facilities = [...]string{
		"kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp", "audit",
		"alert", "clockd", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
	}
	severities = [...]string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"}

	errPriority   = errors.New("the syslog priority is not a number from <0> to <191>")
	errNotSyslog  = errors.New("the line starts with neither a syslog <priority> nor a timestamp")
	errSyslogHead = errors.New("the RFC 5424 header is cut short")
	errSyslogData = errors.New("the RFC 5424 structured data is malformed")
)

// parseSyslog reads RFC 5424 and RFC 3164, also as files have them: with no priority, or with an RFC 3339 time.
func (d *Decoder) parseSyslog(line []byte) error {
	line = trimSpace(line)
	prioritised := len(line) > 0 && line[0] == '<'
	if prioritised {
		digits, rest, closed := bytes.Cut(line[1:], []byte(">"))
		priority, ok := scalar.Digits(digits)
		if !closed || !ok || priority >= int64(8*len(facilities)) {
			return errPriority
		}
		d.setCode(syslogFacility, facilities[priority/8], priority/8)
		d.setCode(syslogSeverity, severities[priority%8], priority%8)
		if line = rest; bytes.HasPrefix(line, []byte("1 ")) {
			return d.parse5424(line[2:])
		}
	}
	stamp, rest := cutSyslogTime(bytes.TrimLeft(line, " "))
	switch {
	case stamp != nil:
		d.set(syslogTime, stamp)
		// A program that logs locally gives no host.
		if host, after := cutWord(rest); len(host) > 0 && host[len(host)-1] != ':' {
			d.set(syslogHost, host)
			rest = after
		}
	case !prioritised:
		return errNotSyslog
	}
	if tag, after := cutWord(rest); len(tag) > 1 && tag[len(tag)-1] == ':' {
		app, process, bracketed := bytes.Cut(tag[:len(tag)-1], []byte("["))
		if d.set(syslogApp, app); bracketed {
			d.set(syslogProcess, bytes.TrimSuffix(process, []byte("]")))
		}
		rest = after
	}
	d.set(syslogMessage, rest)
	return nil
}

// setCode gives a facility or severity its name, or its number if the column is declared BIGINT.
func (d *Decoder) setCode(field int, name string, code int64) {
	start := len(d.arena)
	if i := d.slots[field]; i >= 0 && d.columns[i].typ == batch.BigInt {
		d.arena = append(d.arena, byte('0'+code/10), byte('0'+code%10))
	} else {
		d.arena = append(d.arena, name...)
	}
	d.set(field, d.arena[start:])
}

// cutSyslogTime finds "Dec 31 23:59:58", the same with a year after the day, or RFC 3339. Without one, stamp is nil.
func cutSyslogTime(text []byte) (stamp, rest []byte) {
	word, rest := cutWord(text)
	if len(word) >= 19 && word[4] == '-' && word[10] == 'T' {
		return word, rest
	}
	if len(word) != 3 || !isMethod(word) {
		return nil, text
	}
	for range 3 {
		if word, rest = cutWord(bytes.TrimLeft(rest, " ")); len(word) == 0 || word[0]-'0' > 9 {
			break
		}
		if len(word) >= 8 && word[2] == ':' {
			return bytes.TrimRight(text[:len(text)-len(rest)], " :"), rest
		}
	}
	return nil, text
}

func (d *Decoder) parse5424(rest []byte) error {
	for field := syslogTime; field <= syslogID; field++ {
		var word []byte
		if word, rest = cutWord(rest); len(word) == 0 || len(rest) == 0 {
			return errSyslogHead
		}
		d.setLogged(field, word, false)
	}
	if rest[0] == '-' {
		rest = rest[1:]
	} else if rest = d.setStructuredData(rest); rest == nil {
		return errSyslogData
	}
	if len(rest) > 0 {
		if rest[0] != ' ' {
			return errSyslogData
		}
		d.set(syslogMessage, bytes.TrimPrefix(rest[1:], []byte(bom)))
	}
	return nil
}

// setStructuredData turns [id a="1"] into {"id":{"a":"1"}}. It returns what follows, or nil if it is malformed.
func (d *Decoder) setStructuredData(text []byte) []byte {
	start := len(d.arena)
	opener := byte('{')
	for ; len(text) > 0 && text[0] == '['; opener = ',' {
		end := bytes.IndexAny(text, " ]")
		if end < 2 {
			return nil
		}
		d.arena = append(jsonscan.Quote(append(d.arena, opener), text[1:end]), ":{"...)
		for text = text[end:]; len(text) > 0 && text[0] == ' '; {
			name, value, _ := bytes.Cut(text[1:], []byte(`="`))
			if end = closingQuote(value); end < 0 || bytes.ContainsAny(name, " ]") {
				return nil
			}
			if d.arena[len(d.arena)-1] != '{' {
				d.arena = append(d.arena, ',')
			}
			d.scratch = appendParameter(d.scratch[:0], value[:end])
			d.arena = jsonscan.Quote(append(jsonscan.Quote(d.arena, name), ':'), d.scratch)
			text = value[end+1:]
		}
		if len(text) == 0 || text[0] != ']' {
			return nil
		}
		d.arena, text = append(d.arena, '}'), text[1:]
	}
	if opener == '{' {
		return nil
	}
	d.arena = append(d.arena, '}')
	d.set(syslogData, d.arena[start:])
	return text
}

func appendParameter(dst, value []byte) []byte {
	for i := 0; i < len(value); i++ {
		if value[i] == '\\' && i+1 < len(value) && strings.IndexByte(`"\]`, value[i+1]) >= 0 {
			i++
		}
		dst = append(dst, value[i])
	}
	return dst
}
