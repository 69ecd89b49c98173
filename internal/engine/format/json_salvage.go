package format

import (
	"bytes"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// salvageLine reads a line that is not one valid object, for the reason given. It may be several, or one and a
// comma, or nearly valid.
func (d *Decoder) salvageLine(fault error, text []byte, line int64) {
	if values := trimSpace(text); isSequence(values) {
		d.clearCells()
		d.decodeDocuments(values, line)
		return
	}
	d.finish(d.salvage(fault, text), text, line)
}

// isSequence reports whether a line starts with an object or null, and goes on with another, or with a comma alone.
func isSequence(line []byte) bool {
	starts := func(text []byte) bool { return hasPrefix(text, "{") || hasPrefix(text, "null") }
	if !starts(line) {
		return false
	}
	_, end := nextDocument(line, true)
	rest := bytes.TrimLeft(line[end:], " \t,")
	return end < len(line) && (line[end-1] == '}' || string(line[:end]) == "null") && (len(rest) == 0 || starts(rest))
}

// salvage parses an object again if it has a fault, with what common programs write against the rules put right.
func (d *Decoder) salvage(fault error, object []byte) error {
	if fault == nil {
		return nil
	}
	d.repaired = appendValidJSON(d.repaired[:0], object)
	if bytes.Equal(d.repaired, object) {
		return fault
	}
	d.clearCells()
	if d.parseJSON(d.repaired) != nil {
		return fault
	}
	return nil
}

// appendValidJSON appends JSON with quotes around the NaN and Infinity of Python and C, and with nginx's \xNN undone as
// in an access log.
func appendValidJSON(dst, text []byte) []byte {
	for quoted := false; len(text) > 0; {
		size := 1
		switch c := text[0]; {
		case quoted && hasPrefix(text, `\x`):
			var r rune
			r, size = loggedRune(text)
			if size == 0 {
				dst, text = append(dst, `\\x`...), text[2:]
				continue
			}
			escaped := jsonscan.Quote(nil, utf8.AppendRune(nil, r))
			dst, text = append(dst, escaped[1:len(escaped)-1]...), text[size:]
			continue
		case quoted && c == '\\':
			size = min(2, len(text))
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '-' || c|0x20 == 'n' || c|0x20 == 'i'):
			if word, n := nonFinite(text); n > 0 {
				dst, text = append(dst, word...), text[n:]
				continue
			}
		}
		dst, text = append(dst, text[:size]...), text[size:]
	}
	return dst
}

// nonFinite returns the string for a bare NaN or infinity at the start of text, and how long that is, or 0.
func nonFinite(text []byte) (string, int) {
	for _, spelling := range [...][2]string{
		{"nan", `"NaN"`}, {"-nan", `"NaN"`}, {"infinity", `"Infinity"`}, {"inf", `"Infinity"`}, {"-infinity", `"-Infinity"`}, {"-inf", `"-Infinity"`},
	} {
		if hasPrefixFold(text, spelling[0]) {
			return spelling[1], len(spelling[0])
		}
	}
	return "", 0
}
