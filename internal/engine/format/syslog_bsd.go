package format

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// bsdHeader is what stands before the message in RFC 3164 and its dialects. A part that is not given is nil.
type bsdHeader struct {
	stamp, host, app, process []byte
	// ranked says that the priority is written out, as in daemon.err.
	ranked   bool
	priority int64
	cisco    bool
}

// read reads TIME HOST [FACILITY.SEVERITY] TAG, or Cisco's header, and returns the message.
func (h *bsdHeader) read(text []byte, prioritised bool) []byte {
	text = unindent(text)
	stamp, rest := cutSyslogTime(text)
	word, after := cutWord(rest)
	// Only Cisco's headers lack the time at their start, or have a colon after it or after its zone.
	if stamp == nil || text[min(len(stamp), len(text)-1)] == ':' || len(after) > 0 && after[0] == '%' && endsInColon(word) {
		if message, ok := h.readCisco(text); ok {
			return h.readTag(message)
		}
	}
	h.stamp = stamp
	if stamp == nil {
		return h.readTag(rest)
	}
	if !prioritised && mayBeRank(word) && h.readRank(word) {
		// FreeBSD puts it in brackets, before the host. OpenWrt gives no host.
		if word[0] != '<' {
			return h.readTag(after)
		}
		rest = after
		word, after = cutWord(rest)
	}
	// A program that logs locally gives no host.
	if len(word) == 0 || endsInColon(word) || prioritised && bytes.IndexByte(word, '[') > 0 {
		return h.readTag(rest)
	}
	h.host, rest = word, after
	// A relay puts its own time and the sender's address before Cisco's header.
	if len(rest) > 0 && rest[0] <= ':' {
		var relayed bsdHeader
		if message, ok := relayed.readCisco(rest); ok {
			rest = message
		}
	}
	message := h.readTag(rest)
	if h.app == nil && !prioritised {
		word, after = cutWord(rest)
		if mayBeRank(word) && h.readRank(word) {
			return h.readTag(after)
		}
	}
	return message
}

// readTag reads app:, app[12]: or app[12], and returns what follows. Without a tag it returns text.
func (h *bsdHeader) readTag(text []byte) []byte {
	word, rest := cutWord(text)
	open := bytes.IndexByte(word, '[')
	if len(word) > 1 && endsInColon(word) {
		h.app = word[:len(word)-1]
		if open >= 0 {
			h.app, h.process = word[:open], h.app[open+1:]
			if n := len(h.process); n > 0 && h.process[n-1] == ']' {
				h.process = h.process[:n-1]
			}
		}
		return rest
	}
	end := open + 1 + countDigits(word[open+1:])
	if open < 1 || end == open+1 || end == len(word) || word[end] != ']' || end+1 < len(word) && word[end+1] != ':' {
		return text
	}
	h.app, h.process = word[:open], word[open+1:end]
	return text[min(end+2, len(text)):]
}

// mayBeRank tells most hosts from a priority by where the point is.
func mayBeRank(word []byte) bool {
	n := len(word)
	return n >= len("ftp.err") && (word[0] == '<' ||
		word[0] >= 'a' && (word[n-4] == '.' || word[n-5] == '.' || word[n-6] == '.' || word[n-7] == '.' || word[n-1] == 'g'))
}

// readRank reads a priority that is written out, as BusyBox does.
func (h *bsdHeader) readRank(word []byte) bool {
	facility, severity, _ := bytes.Cut(bytes.Trim(word, "<>"), []byte("."))
	f := slices.Index(facilities[:], string(facility))
	if f < 0 {
		return false
	}
	s := severityNamed(string(severity))
	h.ranked, h.priority = s >= 0, int64(8*f+s)
	return h.ranked
}

var severityAliases = map[string]string{"panic": "emerg", "error": "err", "warn": "warning"}

func severityNamed(name string) int {
	return slices.Index(severities[:], cmp.Or(severityAliases[name], name))
}

// readCisco reads fields that each end in a colon, and may each be missing: counters, the host, and a time or an uptime.
// They count as Cisco's header if a code such as %LINK-3-UPDOWN follows, or if there are both a counter and a time.
func (h *bsdHeader) readCisco(text []byte) (rest []byte, ok bool) {
	const mostFields = 4
	var stamp, host []byte
	counted := false
	for range mostFields {
		// A star or a point before the time says that the clock is not synchronised.
		text = bytes.TrimLeft(text, " :*.")
		stamp, rest = cutSyslogTime(text)
		if stamp != nil {
			if word, after := cutWord(rest); text[min(len(stamp), len(text)-1)] != ':' && endsInColon(word) {
				switch name := word[:len(word)-1]; {
				case string(name) == "UTC" || string(name) == "GMT":
					stamp = text[:len(text)-len(rest)+len(name)]
				case !counted && host == nil && (len(name) > len("ACWST") || !isUpper(name)):
					host = name
				}
				rest = after
			}
			text = rest
			break
		}
		word, after := cutWord(text)
		// IOS XR joins the card's place to the time, as in RP/0/RSP0/CPU0:Mar 1.
		if place, _, joined := bytes.Cut(word, []byte(":")); joined && !endsInColon(word) && bytes.Contains(place, []byte("/CPU")) {
			text = text[len(place):]
			continue
		}
		if !endsInColon(word) || word[0] == '%' {
			break
		}
		word, text = word[:len(word)-1], after
		switch {
		case countDigits(word) == len(word):
			counted = true
		case word[0]-'0' > 9 || len(bytes.Trim(word, "0123456789:ywdh")) > 0: // not an uptime
			host = word
		}
	}
	code, _ := cutWord(text)
	if coded := endsInColon(code) && code[0] == '%' && bytes.IndexByte(code, '-') > 0; !coded && (!counted || stamp == nil) {
		return nil, false
	}
	h.stamp, h.host, h.cisco = stamp, host, true
	return text, true
}

// cutSyslogTime finds RFC 3339, or "Dec 31 23:59:58" with perhaps a weekday and a year. Without one, stamp is nil.
func cutSyslogTime(text []byte) (stamp, rest []byte) {
	const usual = len("Dec 31 23:59:58 ")
	if len(text) > usual && text[3] == ' ' && text[6] == ' ' && text[9] == ':' && text[12] == ':' && text[15] == ' ' &&
		text[5]-'0' <= 9 && text[usual]-'0' > 9 && isMethod(text[:3]) {
		return text[:usual-1], text[usual:]
	}
	if startsWithDate(text) {
		const least = len("2026-12-31T23:59:58")
		zone, rest := cutWord(text[least:])
		if endsInColon(zone) {
			zone = zone[:len(zone)-1]
		}
		return text[:least+len(zone)], rest
	}
	const mostWords = 5
	named := false
	rest = text
	for i := range mostWords {
		var word []byte
		word, rest = cutWord(unindent(rest))
		switch {
		case len(word) == 3 && i < 2 && isMethod(word):
			named = true
		case named && i > 1 && len(word) >= 8 && word[0]-'0' <= 9 && word[2] == ':':
			if year, after := cutWord(rest); isYear(year) && !endsInColon(word) {
				rest = after
			}
			return bytes.TrimRight(text[:len(text)-len(rest)], " :"), rest
		case !isYear(word) && (!named || len(word) == 0 || word[0]-'0' > 9):
			return nil, text
		}
	}
	return nil, text
}

func startsWithDate(text []byte) bool {
	return len(text) >= 19 && text[4] == '-' && text[7] == '-' && (text[10] == 'T' || text[10] == ' ' && text[13] == ':')
}

func isYear(word []byte) bool {
	return len(word) == 4 && countDigits(word) == 4 && (string(word[:2]) == "19" || string(word[:2]) == "20")
}

func isUpper(word []byte) bool {
	return !slices.ContainsFunc(word, func(c byte) bool { return c-'A' >= 26 })
}

func endsInColon(word []byte) bool { return len(word) > 0 && word[len(word)-1] == ':' }

// looksLikeSyslog reports whether a line is syslog rather than another log that starts with a time. The more logs
// spell the time that way, the more it takes.
func looksLikeSyslog(line []byte) bool {
	if first, _ := cutWord(line); bytes.HasPrefix(bytes.TrimLeft(line, "0123456789 "), []byte("<")) || string(first) == "1" {
		return true
	}
	var h bsdHeader
	h.read(line, false)
	host := strings.ToLower(string(h.host))
	switch {
	case h.cisco || h.ranked || len(h.stamp) > 4 && h.stamp[3] == ' ' && h.stamp[4] <= '9':
		return true
	case h.app == nil || host == "" || strings.ContainsAny(host, "[]()|=") || severityNamed(host) >= 0 ||
		slices.Contains([]string{"trace", "fatal", "critical", "verbose"}, host):
		return false
	}
	return h.process != nil || startsWithDate(h.stamp) && h.stamp[10] == 'T' && !isUpper(h.host)
}
