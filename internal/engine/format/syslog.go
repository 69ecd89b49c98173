package format

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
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

var syslogColumns = batch.Schema{
	{Name: "time", Type: batch.Timestamp}, {Name: "hostname", Type: batch.Text}, {Name: "appname", Type: batch.Text},
	{Name: "procid", Type: batch.Text}, {Name: "msgid", Type: batch.Text},
	{Name: "facility", Type: batch.Text}, {Name: "severity", Type: batch.Text},
	{Name: "message", Type: batch.Text}, {Name: "structured_data", Type: batch.JSON},
}

var syslogAliases = map[string]string{
	"timestamp": "time", "ts": "time", "host": "hostname", "pid": "procid", "msg": "message",
	"app": "appname", "app_name": "appname", "program": "appname",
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

// parseSyslog reads RFC 5424, and RFC 3164 in its dialects, also as files have them: with no priority.
func (d *Decoder) parseSyslog(line []byte) error {
	line = trimSpace(line)
	// A capture of a TCP stream has each frame's length before it.
	if n := countDigits(line); n > 0 && n+1 < len(line) && line[n] == ' ' && line[n+1] == '<' {
		line = line[n+1:]
	}
	prioritised := len(line) > 0 && line[0] == '<'
	if prioritised {
		digits, rest, closed := bytes.Cut(line[1:], []byte(">"))
		priority, ok := scalar.Digits(digits)
		if !closed || !ok || priority >= int64(8*len(facilities)) {
			return errPriority
		}
		d.setPriority(priority)
		line = rest
	}
	if len(line) > 1 && line[0] == '1' && line[1] == ' ' && (prioritised || startsWithDate(line[2:])) {
		return d.parse5424(line[2:])
	}
	var h bsdHeader
	message := h.read(line, prioritised)
	if !prioritised && h.stamp == nil && !h.cisco {
		return errNotSyslog
	}
	if h.ranked {
		d.setPriority(h.priority)
	}
	d.setGiven(syslogTime, h.stamp)
	d.setGiven(syslogHost, h.host)
	d.setGiven(syslogApp, h.app)
	d.setGiven(syslogProcess, h.process)
	d.set(syslogMessage, message)
	return nil
}

func (d *Decoder) setGiven(field int, text []byte) {
	if text != nil {
		d.set(field, text)
	}
}

func (d *Decoder) setPriority(priority int64) {
	d.setCode(syslogFacility, facilities[priority/8], priority/8)
	d.setCode(syslogSeverity, severities[priority%8], priority%8)
}

// setCode gives a facility or severity its name, or its number if the column is declared BIGINT.
func (d *Decoder) setCode(field int, name string, code int64) {
	start := len(d.arena)
	if i := d.slots[field]; i < 0 {
		return
	} else if d.columns[i].typ == batch.BigInt {
		d.arena = strconv.AppendInt(d.arena, code, 10)
	} else {
		d.arena = append(d.arena, name...)
	}
	d.set(field, d.arena[start:])
}

func (d *Decoder) parse5424(rest []byte) error {
	for field := syslogTime; field <= syslogID; field++ {
		var word []byte
		word, rest = cutWord(rest)
		if len(word) == 0 || len(rest) == 0 {
			return errSyslogHead
		}
		d.setLogged(field, word, false)
	}
	switch {
	case rest[0] == '[':
		var ok bool
		rest, ok = d.setStructuredData(rest)
		if !ok || len(rest) > 0 && rest[0] != ' ' {
			return errSyslogData
		}
	case rest[0] == '-' && (len(rest) == 1 || rest[1] == ' '):
		rest = rest[1:]
	default: // Heroku leaves the structured data out
		d.set(syslogMessage, rest)
		return nil
	}
	if len(rest) > 0 {
		d.set(syslogMessage, bytes.TrimPrefix(rest[1:], []byte(bom)))
	}
	return nil
}
