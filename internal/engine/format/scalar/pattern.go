package scalar

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// CheckTimeFormat reports a fault in a time format: a strptime pattern, or the name of a unit.
func CheckTimeFormat(format string) error {
	if slices.Contains(countFormats, format) {
		return nil
	}
	var used []byte
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			continue
		}
		var verb byte
		verb, i = verbAt(format, i)
		if !strings.ContainsRune("YymdebBhaAHIMSfgnpzZFT%", rune(verb)) {
			return fmt.Errorf("%%%c is not known: use %%Y %%y %%m %%b %%d %%a %%H %%I %%p %%M %%S %%f %%z", max(verb, ' '))
		}
		used = append(used, verb)
	}
	switch {
	case !bytes.ContainsAny(used, "mbBhF") || !bytes.ContainsAny(used, "deF"):
		return errors.New("give a pattern with a month and a day, such as '%d/%m/%Y %H:%M:%S', " +
			"or one of epoch_s, epoch_ms, epoch_us, epoch_ns and excel")
	case bytes.ContainsAny(used, "I") && !bytes.ContainsAny(used, "p"):
		return errors.New("%I needs %p to tell morning from afternoon; %H is the 24-hour clock")
	}
	return nil
}

// verbAt returns the letter of the directive whose % is at i, and its position. Padding flags make no difference.
func verbAt(pattern string, i int) (byte, int) {
	i++
	if i < len(pattern) && pattern[i] == '-' {
		i++
	}
	if i >= len(pattern) {
		return 0, i
	}
	return pattern[i], i
}

// Strptime reads text by a pattern as SQL's function does. It gives the reading of a clock, with 1900-01-01 for what the
// pattern lacks, and does not check that the date exists.
func Strptime(pattern string, text []byte) (r Reading, ok bool) {
	m := matcher{sql: true}
	m.Year, m.Month, m.Day = 1900, 1, 1
	rest, ok := m.match(pattern, skipBlanks(text))
	return m.Reading, ok && len(skipBlanks(rest)) == 0
}

// Reading is what Strptime found.
type Reading struct {
	Stamp
	// YearDay counts from 1, and is 0 if it was not given.
	YearDay int
	// Zone is a name that has not been looked up.
	Zone []byte
}

// matcher reads a time by a strptime pattern.
type matcher struct {
	Reading
	// sql chooses DuckDB's rules over those for sources. Numbers may then be short, but names and fractions must be just as
	// the pattern says, and %Z is any zone's name.
	sql bool
	// half is 'a' or 'p' once AM or PM has been read.
	half byte
}

// match reads the start of text. A space matches any number of blanks.
func (m *matcher) match(pattern string, text []byte) (rest []byte, ok bool) {
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '%':
			c, i = verbAt(pattern, i)
			text, ok = m.directive(c, text, pattern[i+1:])
			if !ok {
				return nil, false
			}
		case isBlank(c):
			spaced := skipBlanks(text)
			// Two numbers with nothing between them are one number.
			if len(spaced) == len(text) && len(text) > 0 && isDigit(text[0]) && !m.sql {
				return nil, false
			}
			text = spaced
		case len(text) > 0 && text[0] == c:
			text = text[1:]
		default:
			return nil, false
		}
	}
	return text, true
}

func (m *matcher) directive(verb byte, text []byte, after string) (rest []byte, ok bool) {
	switch verb {
	case 'Y':
		return m.cutPadded(&m.Year, text, 4)
	case 'y':
		rest, ok = m.cutPadded(&m.Year, text, 2)
		m.Year = 1969 + (m.Year+31)%100
		return rest, ok
	case 'm':
		return cutNumber(&m.Month, text, 1, 2)
	case 'd', 'e':
		if !m.sql {
			text = bytes.TrimPrefix(text, []byte(" "))
		}
		return cutNumber(&m.Day, text, 1, 2)
	case 'j':
		rest, ok = cutNumber(&m.YearDay, text, 1, 3)
		return rest, ok && m.YearDay >= 1 && m.YearDay <= 366
	case 'H', 'I':
		rest, ok = cutNumber(&m.Hour, text, 1, 2)
		inRange := !m.sql || verb == 'H' && m.Hour < 24 || m.Hour >= 1 && m.Hour <= 12
		return rest, ok && inRange && m.applyHalf()
	case 'p':
		return m.cutHalf(text)
	case 'M':
		return m.cutPadded(&m.Minute, text, 2)
	case 'S':
		rest, ok = m.cutPadded(&m.Second, text, 2)
		if len(rest) > 1 && (rest[0] == '.' || rest[0] == ',') && isDigit(rest[1]) && (after == "" || after[0] != rest[0]) && !m.sql {
			m.Nanos, rest = cutFraction(rest[1:])
		}
		return rest, ok
	case 'g', 'f', 'n':
		digits := text
		if m.sql {
			digits = text[:min(len(text), 3*strings.IndexByte(" gfn", verb))]
		}
		m.Nanos, rest = cutFraction(digits)
		return text[len(digits)-len(rest):], len(rest) < len(digits)
	case 'F':
		return m.match("%Y-%m-%d", text)
	case 'T':
		rest, ok = m.match("%H:%M:", text)
		if !ok {
			return nil, false
		}
		return m.directive('S', rest, after)
	case 'z', 'Z':
		return m.cutZone(verb, text)
	case '%':
		return bytes.CutPrefix(text, []byte("%"))
	case 'a', 'A':
		for weekday := range time.Weekday(7) {
			if rest, ok := m.cutName(weekday.String(), verb == 'A', text); ok {
				return rest, true
			}
		}
		return nil, false
	}
	if len(text) < 3 {
		return nil, false
	}
	m.Month = MonthOf(text)
	if m.Month == 0 {
		return nil, false
	}
	return m.cutName(time.Month(m.Month).String(), verb == 'B', text)
}

// cutPadded reads a number that sources always write at its full width.
func (m *matcher) cutPadded(into *int, text []byte, width int) (rest []byte, ok bool) {
	if m.sql {
		return cutNumber(into, text, 1, width)
	}
	return cutNumber(into, text, width, width)
}

// cutName reads a name, or at least three of its letters.
func (m *matcher) cutName(name string, whole bool, text []byte) (rest []byte, ok bool) {
	word, _ := cutLetters(text)
	n := len(word)
	if m.sql && whole {
		n = len(name)
	} else if m.sql {
		n = 3
	}
	if n < 3 || n > min(len(name), len(word)) {
		return nil, false
	}
	return text[n:], strings.EqualFold(string(word[:n]), name[:n])
}

func (m *matcher) cutHalf(text []byte) (rest []byte, ok bool) {
	word, _ := cutLetters(text)
	if len(word) < 2 || len(word) > 2 && !m.sql || word[1]|0x20 != 'm' {
		return nil, false
	}
	m.half = word[0] | 0x20
	return text[2:], (m.half == 'a' || m.half == 'p') && m.applyHalf()
}

// applyHalf puts the hour in the half of the day, if that is known. Either may come first.
func (m *matcher) applyHalf() bool {
	if m.half == 0 {
		return true
	}
	ok := m.Hour <= 12
	m.Hour %= 12
	if m.half == 'p' {
		m.Hour += 12
	}
	return ok
}

// cutZone reads Z or an offset. Sources may also say UTC or GMT, but no other name: CST alone is three zones.
func (m *matcher) cutZone(verb byte, text []byte) (rest []byte, ok bool) {
	m.zoned = true
	name, rest := cutLetters(text)
	switch {
	case m.sql && verb == 'Z':
		m.Zone, rest = CutZoneName(text)
		return rest, len(m.Zone) > 0
	case m.sql:
		m.Offset, rest, ok = CutOffset(text)
		return rest, ok
	case len(name) > 0:
		return rest, string(name) == "Z" || string(name) == "z" || string(name) == "UTC" || string(name) == "GMT"
	case len(text) < 3:
		return nil, false
	}
	minutes, rest := 0, text[3:]
	if digits := bytes.TrimPrefix(rest, []byte(":")); len(digits) >= 2 && isDigit(digits[0]) {
		minutes, rest = pair(digits, 0), digits[2:]
	}
	m.Offset, ok = offsetOf(text[0], pair(text, 1), minutes)
	return rest, ok
}

// CutOffset reads Z, or a sign and hours with optional minutes and seconds, as SQL does. It gives seconds east of UTC.
func CutOffset(text []byte) (seconds int, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '+' && text[0] != '-' {
		return 0, text[min(1, len(text)):], len(text) > 0 && text[0]|0x20 == 'z'
	}
	var part int
	rest, ok = cutNumber(&part, text[1:], 1, 2)
	seconds = part * 3600
	for unit := 60; ok && unit > 0 && len(rest) > 0 && (rest[0] == ':' || isDigit(rest[0])); unit /= 60 {
		rest, ok = cutNumber(&part, bytes.TrimPrefix(rest, []byte(":")), 1, 2)
		seconds += part * unit
	}
	if text[0] == '-' {
		seconds = -seconds
	}
	return seconds, rest, ok
}

// CutZoneName reads what may be the name of a zone.
func CutZoneName(text []byte) (name, rest []byte) {
	const longest = 64 // well past any that there is
	n := 0
	for n < min(len(text), longest) && (isLetter(text[n]) || n > 0 && (isDigit(text[n]) || strings.IndexByte("/_+-", text[n]) >= 0)) {
		n++
	}
	return text[:n], text[n:]
}

func isBlank(c byte) bool { return c == ' ' || c-'\t' < 5 }

// skipBlanks also passes over the spaces that do not break, which some systems write before AM and PM.
func skipBlanks(text []byte) []byte {
	for len(text) > 0 && isBlank(text[0]) {
		text = text[1:]
	}
	if len(text) > 0 && text[0] >= 0x80 {
		return bytes.TrimLeft(text, " \u00a0\u202f")
	}
	return text
}

func cutNumber(into *int, text []byte, least, most int) (rest []byte, ok bool) {
	v, n := 0, 0
	for ; n < most && n < len(text) && isDigit(text[n]); n++ {
		v = v*10 + int(text[n]-'0')
	}
	*into = v
	return text[n:], n >= least
}

func cutLetters(text []byte) (letters, rest []byte) {
	n := 0
	for n < len(text) && isLetter(text[n]) {
		n++
	}
	return text[:n], text[n:]
}
