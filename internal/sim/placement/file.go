package placement

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// queriesFile is the input of weir place.
type queriesFile struct {
	Queries []fileQuery `json:"queries"`
	Nodes   []fileNode  `json:"nodes"`
	Links   []fileLink  `json:"links"`

	path string
	text []byte
}

type fileQuery struct {
	Name      string         `json:"name"`
	Operators []fileOperator `json:"operators"`
	Streams   []fileStream   `json:"streams"`
	MaxDelay  string         `json:"max_delay"`
}

type fileOperator struct {
	Name    string            `json:"name"`
	Node    string            `json:"node"`
	Within  map[string]string `json:"within"`
	Allowed []string          `json:"allowed"`
	Demand  float64           `json:"demand"`
}

type fileStream struct {
	From string   `json:"from"`
	To   string   `json:"to"`
	Rate *float64 `json:"rate"`
}

type fileNode struct {
	Name     string            `json:"name"`
	Labels   map[string]string `json:"labels"`
	Capacity *float64          `json:"capacity"`
	Load     float64           `json:"load"`
}

type fileLink struct {
	Between   []string `json:"between"`
	Bandwidth string   `json:"bandwidth"`
}

// FileError is a mistake in a queries file. Its message starts with the file, line and column.
type FileError struct{ error }

func readQueriesFile(path string) (*queriesFile, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, FileError{fmt.Errorf("read queries: %w", err)}
	}
	f := &queriesFile{path: path, text: text}
	// A misspelt "node" would silently free an operator, so unknown keys are refused.
	err = json.Unmarshal(text, f, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(bad, io.ErrUnexpectedEOF) {
			return nil, f.errorAtByte(len(text), `the JSON ends early; it should look like {"queries": […]}`)
		}
		return nil, f.errorAtByte(int(bad.ByteOffset), fmt.Sprintf("not valid JSON: %v", bad.Err))
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, f.errorAtByte(int(bad.ByteOffset), describe(bad))
	}
	if err != nil || f.Queries == nil {
		return nil, f.errorAtByte(0, `there are no queries; the file should look like {"queries": […]}`)
	}
	return f, nil
}

func describe(bad *json.SemanticError) string {
	key := bad.JSONPointer.LastToken()
	if errors.Is(bad.Err, json.ErrUnknownName) {
		var keys []string
		for field := range bad.GoType.Fields() {
			if field.IsExported() {
				keys = append(keys, field.Tag.Get("json"))
			}
		}
		return fmt.Sprintf("unknown key %q; the keys here are %s", key, strings.Join(keys, ", "))
	}
	want := "an object, in {}"
	switch bad.GoType.Kind() {
	case reflect.Float64:
		want = "a finite number, with no quotes"
	case reflect.String:
		want = "text, in quotes"
	case reflect.Slice:
		want = "a list, in []"
	}
	return fmt.Sprintf("the value at %s must be %s", cmp.Or(bad.JSONPointer, "the top"), want)
}

// errorAt reports a mistake in the value that a JSON pointer names.
func (f *queriesFile) errorAt(pointer, format string, args ...any) error {
	decoder, offset := jsontext.NewDecoder(bytes.NewReader(f.text)), 0
	for {
		before := int(decoder.InputOffset())
		if _, err := decoder.ReadToken(); err != nil {
			break
		}
		if strings.EqualFold(string(decoder.StackPointer()), pointer) {
			offset = len(f.text) - len(bytes.TrimLeft(f.text[before:], ", \t\r\n"))
			break
		}
	}
	return f.errorAtByte(offset, fmt.Sprintf(format, args...))
}

func (f *queriesFile) errorAtByte(offset int, message string) error {
	before := f.text[:min(offset, len(f.text))]
	line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return FileError{fmt.Errorf("%s:%d:%d: %s", f.path, line, column, message)}
}
