// Package jsonfile finds the line and column of a mistake in a JSON file that a person wrote.
package jsonfile

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is JSON text, and what to call it in errors.
type File struct {
	Name string
	Text []byte
}

// New drops a byte order mark, and converts UTF-16 that has one.
func New(name string, data []byte) (File, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", name, err)
	}
	return File{name, text}, nil
}

// Locate returns the offset of what a JSON pointer in lower case names, or of the nearest enclosing value that exists.
func (f File) Locate(pointer string) int64 {
	d := jsontext.NewDecoder(bytes.NewReader(f.Text))
	var offset int64
	depth := 0
	for {
		start := d.InputOffset()
		if _, err := d.ReadToken(); err != nil {
			return offset
		}
		if here := jsontext.Pointer(strings.ToLower(string(d.StackPointer()))); len(here) > depth && here.Contains(jsontext.Pointer(pointer)) {
			offset, depth = int64(len(f.Text)-len(bytes.TrimLeft(f.Text[start:], " \t\r\n,:"))), len(here)
		}
	}
}

// ErrorAt starts a message with the name, line and column of a byte offset.
func (f File) ErrorAt(offset int64, message string) error {
	before := f.Text[:min(offset, int64(len(f.Text)))]
	line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("%s:%d:%d: %s", f.Name, line, column, message)
}
