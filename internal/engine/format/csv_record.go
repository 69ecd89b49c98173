package format

import (
	"bytes"
	"errors"
	"slices"
)

// maxRecordLines is how many lines a quoted field may span. Past it, or past MaxRecord, the opening quote is taken for a
// stray one, so that it costs one line and not the rest of the file.
const maxRecordLines = 10_000

var (
	errOpenQuote  = errors.New("a quote is opened and never closed")
	errAfterQuote = errors.New(`a field goes on after its closing quote: write a quote inside quotes as ""`)
)

// recordSize returns the length of the first delimited record with its line end, or 0 if it is not whole yet. A record
// spans lines only if all its quotes are in order; otherwise its first line stands alone.
func (l *Layout) recordSize(text []byte, final bool) int {
	first := lineSize(text, final)
	if bytes.Count(text[:first], []byte(`"`))%2 == 0 || l.Dialect != "" || isComment(text, l.Comment) {
		return first
	}
	if open, _ := l.followQuotes(chomp(text[:first]), false); !open {
		return first
	}
	end := first
	for range maxRecordLines {
		size := lineSize(text[end:], final)
		if size == 0 && !final && len(text) <= MaxRecord {
			return 0
		}
		if size == 0 || end+size > MaxRecord {
			break
		}
		open, sound := l.followQuotes(chomp(text[end:end+size]), true)
		end += size
		if !sound {
			break
		} else if !open {
			return end
		}
	}
	return first
}

// followQuotes reports whether a quote is open after a line, given whether one was before, and whether all are in order.
func (l *Layout) followQuotes(line []byte, open bool) (stillOpen, sound bool) {
	for {
		before, after, found := bytes.Cut(line, []byte(`"`))
		switch {
		case !found:
			return open, true
		case open && hasPrefix(after, `"`):
			line, sound = after[1:], true
		case open:
			line, open = l.skipSpaces(after), false
			sound = len(line) == 0 || line[0] == l.Delimiter
		default:
			line, open = after, true
			sound = len(l.skipSpaces(before[bytes.LastIndexByte(before, l.Delimiter)+1:])) == 0
		}
		if !sound {
			return false, false
		}
	}
}

// split appends a record's fields to fields. Those with doubled quotes are built in *arena.
func (l *Layout) split(fields [][]byte, arena *[]byte, record []byte) ([][]byte, error) {
	if l.Dialect == "zeek" {
		return slices.AppendSeq(fields, bytes.SplitSeq(record, []byte{l.Delimiter})), nil
	}
	for spaced := l.Dialect != "" && l.Delimiter == ' '; ; {
		if spaced {
			record = trimSpace(record)
		}
		field, rest, err := l.cutQuoted(arena, record)
		// Most programs that write tabs never quote, so there a quote out of place is only a character.
		if err != nil && l.Delimiter != '\t' && !spaced {
			return fields, err
		}
		if field == nil {
			end := bytes.IndexByte(record, l.Delimiter)
			if end < 0 {
				end = len(record)
			}
			field, rest = record[:end], record[end:]
			if l.Padded {
				field = trimSpace(field)
			}
		}
		fields = append(fields, field)
		if len(rest) == 0 {
			return fields, nil
		}
		record = rest[1:]
	}
}

// cutQuoted reads a field if it is quoted, and else returns nil. rest is empty or starts with the delimiter.
func (l *Layout) cutQuoted(arena *[]byte, text []byte) (field, rest []byte, err error) {
	text = l.skipSpaces(text)
	if len(text) == 0 || text[0] != '"' {
		return nil, nil, nil
	}
	rest = text[1:]
	for start := len(*arena); field == nil; {
		end := bytes.IndexByte(rest, '"')
		switch {
		case end < 0:
			return nil, nil, errOpenQuote
		case end+1 < len(rest) && rest[end+1] == '"':
			end++
			*arena = append(*arena, rest[:end]...)
		case len(*arena) > start:
			*arena = append(*arena, rest[:end]...)
			field = (*arena)[start:]
		default:
			field = rest[:end]
		}
		rest = rest[end+1:]
	}
	rest = l.skipSpaces(rest)
	if len(rest) > 0 && rest[0] != l.Delimiter {
		return nil, nil, errAfterQuote
	}
	return field, rest, nil
}

func (l *Layout) skipSpaces(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' && l.Delimiter != ' ' {
		text = text[1:]
	}
	return text
}
