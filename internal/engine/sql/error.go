package sql

import (
	"errors"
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

// Locate puts an error, which may be nil, at a node, unless it has a place already.
func (s *Script) Locate(at Node, err error) error {
	if _, located := errors.AsType[*Error](err); located || err == nil {
		return err
	}
	if operation, ok := at.(*Operation); ok {
		at = operation.OpPos
	}
	return s.Errorf(at, "%v", err)
}

// bailout carries a script's first fault up the stack, as in go/parser. Parsing, binding and planning all end at that
// fault, so their steps return no errors.
type bailout struct{ err error }

// Check bails out to the nearest [Catch] if there is an error.
func Check(err error) {
	if err != nil {
		panic(bailout{err})
	}
}

// Fail bails out with an *Error at a node.
func (s *Script) Fail(at Node, format string, args ...any) { Check(s.Errorf(at, format, args...)) }

// Catch does some work, and returns the error with which it bailed out, if it did. Any other panic goes on.
func Catch(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case bailout:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// At does some work, and puts at a node any error of it that has no place.
func (s *Script) At(node Node, work func()) { Check(s.Locate(node, Catch(work))) }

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
