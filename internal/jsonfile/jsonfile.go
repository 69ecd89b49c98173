// Package jsonfile reads a JSON file that a person wrote, and gives the line and column of a mistake in it.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Pointer is a JSON pointer, in lower case, to a part of a file.
type Pointer string

// In points further down, by keys and indexes.
func (p Pointer) In(path ...any) Pointer {
	for _, step := range path {
		p += Pointer(fmt.Sprint("/", step))
	}
	return p
}

// Errorf reports a mistake in the value that p names.
func (p Pointer) Errorf(format string, args ...any) error {
	return &Error{p, fmt.Sprintf(format, args...)}
}

// Error is a mistake in a file.
type Error struct {
	at      Pointer
	message string
}

func (e *Error) Error() string { return e.message }

// Decode reads data into v, and then calls use. A mistake that either finds is an [*Error] that starts with the name, line
// and column. Shape tells the author what the file should look like.
func Decode(name string, data []byte, shape string, v any, use func() error, options ...json.Options) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return &Error{message: fmt.Sprintf("%s: %v", name, err)}
	}
	errorAt := func(offset int64, message string) error {
		before := text[:min(offset, int64(len(text)))]
		line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
		return &Error{message: fmt.Sprintf("%s:%d:%d: %s", name, line, column, message)}
	}
	// A misspelt key would pass for an absent one, so unknown keys are refused.
	if err := json.Unmarshal(text, v, append(options, json.RejectUnknownMembers(true))...); err != nil {
		return errorAt(explain(text, shape, err))
	}
	err = use()
	if mistake, ok := errors.AsType[*Error](err); ok {
		return errorAt(locate(text, mistake.at), err.Error())
	}
	return err
}

// explain finds where an error of the decoder is, and words it for the file's author.
func explain(text []byte, shape string, err error) (offset int64, message string) {
	if mistake, ok := errors.AsType[*Error](err); ok {
		return locate(text, mistake.at), mistake.message
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return int64(len(text)), "not valid JSON: it ends early; " + shape
	}
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		rest := bytes.TrimLeft(text[min(bad.ByteOffset, int64(len(text))):], "+-")
		if bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Inf")) {
			return bad.ByteOffset, bad.JSONPointer.LastToken() + " must be a finite number"
		}
		return bad.ByteOffset, fmt.Sprintf("not valid JSON: %v; %s", bad.Err, shape)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok || bad.JSONPointer == "" {
		return 0, "the value at the top must be an object; " + shape
	}
	if errors.Is(err, json.ErrUnknownName) {
		return bad.ByteOffset, fmt.Sprintf("unknown key %q; the keys here are %s", bad.JSONPointer.LastToken(), keysOf(bad.GoType))
	}
	kinds := map[reflect.Kind]string{
		reflect.Float64: "a finite number, with no quotes", reflect.String: "text in quotes",
		reflect.Slice: "a list, in []", reflect.Struct: "an object, in {}", reflect.Map: "an object, in {}",
	}
	return bad.ByteOffset, fmt.Sprintf("the value at %s must be %s", bad.JSONPointer, kinds[bad.GoType.Kind()])
}

func keysOf(t reflect.Type) string {
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
			keys = append(keys, key)
		}
	}
	return strings.Join(keys, ", ")
}

// locate returns the offset of what a pointer names, or of the nearest enclosing value that exists.
func locate(text []byte, pointer Pointer) (offset int64) {
	d, depth := jsontext.NewDecoder(bytes.NewReader(text)), 0
	for {
		start := d.InputOffset()
		if _, err := d.ReadToken(); err != nil {
			return offset
		}
		if here := jsontext.Pointer(strings.ToLower(string(d.StackPointer()))); len(here) > depth && here.Contains(jsontext.Pointer(pointer)) {
			offset, depth = int64(len(text)-len(bytes.TrimLeft(text[start:], " \t\r\n,:"))), len(here)
		}
	}
}
