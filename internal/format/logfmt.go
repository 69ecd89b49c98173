package format

import (
	"bytes"
	"errors"

	"github.com/weirstream/weir/internal/format/jsonscan"
)

var (
	errNoPairs = errors.New("the line has no key=value pair")
	errPairKey = errors.New("a value has no key")
	errPairEnd = errors.New("a value goes on after its closing quote")
)

// parseLogfmt reads key=value pairs. A key alone is true, and one with nothing after its = is NULL.
func (d *Decoder) parseLogfmt(line []byte) error {
	paired := false
	for line = trimSpace(line); len(line) > 0; line = trimSpace(line) {
		end := 0
		for end < len(line) && line[end] != '=' && line[end] != '"' && line[end] != ' ' && line[end] != '\t' {
			end++
		}
		if end == 0 || end < len(line) && line[end] == '"' {
			return errPairKey
		}
		m := d.columnOf(line[:end])
		var value []byte
		kind := plain
		switch line = line[end:]; {
		case len(line) == 0 || line[0] != '=':
			d.arena = append(d.arena, "true"...)
			value = d.arena[len(d.arena)-len("true"):]
		case len(line) > 1 && line[1] == '"':
			if end = closingQuote(line[2:]); end < 0 {
				return errOpenQuote
			}
			if value, line, paired = line[2:2+end], line[3+end:], true; len(line) > 0 && line[0] != ' ' && line[0] != '\t' {
				return errPairEnd
			}
			if m.column >= 0 && bytes.IndexByte(value, '\\') >= 0 {
				start := len(d.arena)
				d.arena = jsonscan.Unescape(d.arena, value)
				value = d.arena[start:]
			}
		default:
			for end = 1; end < len(line) && line[end] != ' ' && line[end] != '\t'; {
				end++
			}
			if value, line, paired = line[1:end], line[end:], true; end == 1 {
				kind = null
			}
		}
		if m.column >= 0 {
			d.fill(m, kind, value)
		}
	}
	if !paired {
		return errNoPairs
	}
	return nil
}
