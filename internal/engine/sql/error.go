package sql

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// excerptReach is how many characters are shown on each side of a fault in a long line.
	excerptReach = 80
	// maxMessage cuts a message that quotes a very long name or value.
	maxMessage = 1000
)

// Error is a fault at a place in a script. Lines and columns count from 1, and columns count characters.
type Error struct {
	File         string
	Line, Column int
	Message      string // with the fix, if one is known
	excerpt      string
}

// Error returns the place, the message, the line, and a caret under the fault.
func (e *Error) Error() string {
	file := e.File
	if file == "" {
		file = "<sql>"
	}
	return fmt.Sprintf("%s:%d:%d: %s\n%s", printable(file), e.Line, e.Column, printable(e.Message), e.excerpt)
}

// Errorf returns an *Error at a node or a Pos.
func (s *Script) Errorf(at Node, format string, args ...any) error {
	offset := min(max(int(at.Position()), 0), len(s.Text))
	before, after := s.Text[:offset], s.Text[offset:]
	line := 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	before = strings.TrimPrefix(before[strings.LastIndexAny(before, "\r\n")+1:], byteOrderMark)
	if end := strings.IndexAny(after, "\r\n"); end >= 0 {
		after = after[:end]
	}
	return &Error{
		File: s.File, Line: line, Column: utf8.RuneCountInString(before) + 1,
		Message: shorten(fmt.Sprintf(format, args...), maxMessage), excerpt: excerpt(before, after),
	}
}

const byteOrderMark = "\ufeff"

func excerpt(before, after string) string {
	if runes := []rune(before); len(runes) > excerptReach {
		before = "..." + string(runes[len(runes)-excerptReach:])
	}
	before, after = printable(before), printable(shorten(after, excerptReach))
	indent := strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return r
		case unicode.Is(unicode.Mn, r):
			return -1
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
			return '\u3000' // a space of double width
		}
		return ' '
	}, before)
	return "  " + before + after + "\n  " + indent + "^"
}

func shorten(text string, most int) string {
	for i := range text {
		most--
		if most < 0 {
			return text[:i] + "..."
		}
	}
	return text
}

// printable keeps a script's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
