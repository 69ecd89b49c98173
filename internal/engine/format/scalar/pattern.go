package scalar

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
)

// CheckTimeFormat reports a fault in a time format: a strptime pattern, or the name of a unit.
func CheckTimeFormat(format string) error {
	if isCount(format) {
		return nil
	}
	var used []byte
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			continue
		}
		var verb byte
		if verb, i = verbAt(format, i); !strings.ContainsRune("YymdebBhaAHIMSfgnpzZFT%", rune(verb)) {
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
	if i++; i < len(pattern) && pattern[i] == '-' {
		i++
	}
	if i >= len(pattern) {
		return 0, i
	}
	return pattern[i], i
}

// match reads the start of text by a strptime pattern. A space matches any number of spaces.
func (s *stamp) match(pattern string, text []byte) (rest []byte, ok bool) {
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '%':
			c, i = verbAt(pattern, i)
			if text, ok = s.directive(c, text, pattern[i+1:]); !ok {
				return nil, false
			}
		case c == ' ':
			spaced := bytes.TrimLeft(text, " \u00a0\u202f")
			// Two numbers with nothing between them are one number.
			if len(spaced) == len(text) && len(text) > 0 && isDigit(text[0]) {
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

func (s *stamp) directive(verb byte, text []byte, after string) (rest []byte, ok bool) {
	switch verb {
	case 'Y':
		return cutNumber(&s.year, text, 4, 4)
	case 'y':
		rest, ok = cutNumber(&s.year, text, 2, 2)
		s.year = 1969 + (s.year+31)%100
		return rest, ok
	case 'm':
		return cutNumber(&s.month, text, 1, 2)
	case 'd', 'e':
		return cutNumber(&s.day, bytes.TrimPrefix(text, []byte(" ")), 1, 2)
	case 'H', 'I':
		return cutNumber(&s.hour, text, 1, 2)
	case 'M':
		return cutNumber(&s.minute, text, 2, 2)
	case 'S':
		rest, ok = cutNumber(&s.second, text, 2, 2)
		if len(rest) > 1 && (rest[0] == '.' || rest[0] == ',') && isDigit(rest[1]) && (after == "" || after[0] != rest[0]) {
			s.nanos, rest = cutFraction(rest[1:])
		}
		return rest, ok
	case 'f', 'g', 'n':
		s.nanos, rest = cutFraction(text)
		return rest, len(rest) < len(text)
	case 'F':
		return s.match("%Y-%m-%d", text)
	case 'T':
		if rest, ok = s.match("%H:%M:", text); !ok {
			return nil, false
		}
		return s.directive('S', rest, after)
	case 'z', 'Z':
		return s.cutZone(text)
	case '%':
		return bytes.CutPrefix(text, []byte("%"))
	}
	return s.cutName(verb, text)
}

// cutName reads a month, a weekday, or AM or PM.
func (s *stamp) cutName(verb byte, text []byte) (rest []byte, ok bool) {
	name, rest := cutLetters(text)
	abbreviates := func(full string) bool {
		return len(name) >= 3 && len(name) <= len(full) && strings.EqualFold(string(name), full[:len(name)])
	}
	switch {
	case verb == 'p':
		pm := strings.EqualFold(string(name), "pm")
		ok = s.hour <= 12 && (pm || strings.EqualFold(string(name), "am"))
		if s.hour %= 12; pm {
			s.hour += 12
		}
	case verb == 'a' || verb == 'A':
		for weekday := range time.Weekday(7) {
			ok = ok || abbreviates(weekday.String())
		}
	case len(name) >= 3:
		s.month = monthOf(name)
		ok = s.month > 0 && abbreviates(time.Month(s.month).String())
	}
	return rest, ok
}

// cutZone reads Z, UTC, GMT or an offset. Other names are refused: CST alone is three zones.
func (s *stamp) cutZone(text []byte) (rest []byte, ok bool) {
	s.zoned = true
	if name, rest := cutLetters(text); len(name) > 0 {
		return rest, string(name) == "Z" || string(name) == "z" || string(name) == "UTC" || string(name) == "GMT"
	}
	if len(text) < 3 {
		return nil, false
	}
	minutes, rest := 0, text[3:]
	if digits := bytes.TrimPrefix(rest, []byte(":")); len(digits) >= 2 && isDigit(digits[0]) {
		minutes, rest = pair(digits, 0), digits[2:]
	}
	s.offset, ok = offsetOf(text[0], pair(text, 1), minutes)
	return rest, ok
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
