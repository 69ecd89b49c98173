package placement

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirstream/weir/internal/jsonfile"
)

// queriesFile is the input of weir place.
type queriesFile struct {
	Queries []fileQuery `json:"queries"`
	Nodes   []fileNode  `json:"nodes"`
	Links   []fileLink  `json:"links"`

	source jsonfile.File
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
	f := &queriesFile{}
	data, err := os.ReadFile(path)
	if err == nil {
		f.source, err = jsonfile.New(path, data)
	}
	if err != nil {
		return nil, FileError{fmt.Errorf("read queries: %w", err)}
	}
	// A misspelt "node" would silently free an operator, so unknown keys are refused.
	err = json.Unmarshal(f.source.Text, f, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(bad, io.ErrUnexpectedEOF) {
			return nil, f.errorAtByte(int64(len(f.source.Text)), `the JSON ends early; it should look like {"queries": […]}`)
		}
		return nil, f.errorAtByte(bad.ByteOffset, fmt.Sprintf("not valid JSON: %v", bad.Err))
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, f.errorAtByte(bad.ByteOffset, describe(bad))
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
	return f.errorAtByte(f.source.Locate(pointer), fmt.Sprintf(format, args...))
}

func (f *queriesFile) errorAtByte(offset int64, message string) error {
	return FileError{f.source.ErrorAt(offset, message)}
}
