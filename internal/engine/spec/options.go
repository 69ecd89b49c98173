package spec

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Options is a WITH clause. Keys are in lower case; numbers and booleans are kept as written.
type Options map[string]string

// OptionError is a fault in one option. The compiler turns its key into a place in the script.
type OptionError struct {
	Key     string
	Message string
}

func (e *OptionError) Error() string { return e.Message }

// OptionReader reads typed options. It keeps the first fault and the keys asked for, so a caller reads all that it
// knows and then calls Done.
type OptionReader struct {
	options Options
	known   []string
	fault   *OptionError
}

// Reader starts reading the options.
func (o Options) Reader() *OptionReader { return &OptionReader{options: o} }

// Fail records a fault in an option, unless there is one already.
func (r *OptionReader) Fail(key, message string) {
	if r.fault == nil {
		r.fault = &OptionError{Key: key, Message: message}
	}
}

// Lookup returns an option as written, and whether it was given.
func (r *OptionReader) Lookup(key string) (string, bool) {
	r.known = append(r.known, key)
	value, ok := r.options[key]
	return value, ok
}

// Text returns an option, or the fallback.
func (r *OptionReader) Text(key, fallback string) string {
	if value, ok := r.Lookup(key); ok {
		return value
	}
	return fallback
}

// Required returns an option that must be given. The example shows in the message if it is not.
func (r *OptionReader) Required(key, example string) string {
	value := r.Text(key, "")
	if value == "" {
		r.Fail(key, fmt.Sprintf("the option %s is missing: add %s = '%s'", key, key, example))
	}
	return value
}

// Choice returns an option that must be one of the choices, or the fallback.
func (r *OptionReader) Choice(key, fallback string, choices ...string) string {
	value, ok := r.Lookup(key)
	if !ok {
		return fallback
	}
	if lower := strings.ToLower(value); slices.Contains(choices, lower) {
		return lower
	}
	r.Fail(key, fmt.Sprintf("unknown %s '%s'%s", key, value, Hint(value, choices)))
	return fallback
}

// Bool returns an option that is true or false.
func (r *OptionReader) Bool(key string, fallback bool) bool {
	return r.Choice(key, strconv.FormatBool(fallback), "true", "false") == "true"
}

// Positive returns an option that is a finite number above zero.
func (r *OptionReader) Positive(key string, fallback float64) float64 {
	return readParsed(r, key, fallback, func(text string) (float64, error) {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil || !(v > 0) || math.IsInf(v, 0) {
			return 0, fmt.Errorf("'%s' is not a number above zero", text)
		}
		return v, nil
	})
}

// Duration returns an option such as '5s'.
func (r *OptionReader) Duration(key string, fallback time.Duration) time.Duration {
	return readParsed(r, key, fallback, ParseDuration)
}

// Size returns an option such as '10MB', in bytes.
func (r *OptionReader) Size(key string, fallback int64) int64 {
	return readParsed(r, key, fallback, ParseSize)
}

// Selector returns an option such as 'role=pop', or the empty selector.
func (r *OptionReader) Selector(key string) Selector { return readParsed(r, key, "", ParseSelector) }

func readParsed[T float64 | time.Duration | int64 | Selector](r *OptionReader, key string, fallback T, parse func(string) (T, error)) T {
	text, ok := r.Lookup(key)
	if !ok {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		r.Fail(key, fmt.Sprintf("%s: %v", key, err))
		return fallback
	}
	return value
}

// Err returns the first fault so far, as an *OptionError.
func (r *OptionReader) Err() error {
	if r.fault == nil {
		return nil
	}
	return r.fault
}

// Asked returns those of the options that have been asked for.
func (r *OptionReader) Asked() Options {
	asked := Options{}
	maps.Copy(asked, r.options)
	maps.DeleteFunc(asked, func(key, _ string) bool { return !slices.Contains(r.known, key) })
	return asked
}

// Done returns an *OptionError for an option that nobody asked for, or else for the first fault. A misspelt key comes
// first because it is the likely cause of a missing one; a bad value comes first because it may have hidden other keys.
func (r *OptionReader) Done() error {
	if r.fault != nil && r.options[r.fault.Key] != "" {
		return r.fault
	}
	for _, key := range slices.Sorted(maps.Keys(r.options)) {
		if !slices.Contains(r.known, key) {
			return &OptionError{Key: key, Message: fmt.Sprintf("unknown option %s%s", key, Hint(key, r.known))}
		}
	}
	return r.Err()
}
