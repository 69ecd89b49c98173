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
	if bytes.Count(text[:first], []byte(`"`))%2 == 0 || l.Dialect != "" || isComment(text, l.Comment) || l.quotesAfter(text[:first], fieldStart) != inQuotes {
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
		state := l.quotesAfter(text[end:end+size], inQuotes)
		end += size
		if state == broken {
			break
		} else if state != inQuotes {
			return end
		}
	}
	return first
}

type quoteState uint8

const (
	fieldStart quoteState = iota
	inField
	inQuotes
	afterQuote
	afterField
	broken
)

// quotesAfter follows the quoting through one line.
func (l *Layout) quotesAfter(line []byte, state quoteState) quoteState {
	for _, c := range chomp(line) {
		switch {
		case state == inQuotes:
			if c == '"' {
				state = afterQuote
			}
		case c == l.Delimiter:
			state = fieldStart
		case c == '"' && (state == fieldStart || state == afterQuote):
			state = inQuotes
		case c == ' ' && state != inField:
			if state == afterQuote {
				state = afterField
			}
		case c == '"' || state == afterQuote || state == afterField:
			return broken
		default:
			state = inField
		}
	}
	return state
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
