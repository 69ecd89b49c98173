package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// ErrEmpty means that a sample has nothing to detect columns from.
var ErrEmpty = errors.New("the input is empty, so its columns cannot be detected: declare them with CREATE SOURCE")

// surveyClock dates the timestamps that have no year while only their type matters.
func surveyClock() time.Time { return time.Date(2000, 12, 31, 0, 0, 0, 0, time.UTC) }

// ByExtension returns the format that a file's name stands for, or "".
func ByExtension(path string) string {
	extension := filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".zst"))
	return map[string]string{".json": "json", ".jsonl": "json", ".ndjson": "json", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".logfmt": "logfmt"}[extension]
}

// DetectName returns the format's name, from a file's path and head.
func (f *Format) DetectName(path string, sample []byte) (string, error) {
	if err := refuseBinary(sample); err != nil || f.name != "" {
		return f.name, err
	}
	sample = sample[:min(len(sample), HeadSize)]
	plain := Format{name: "lines", encoding: f.encoding, skip: f.skip}
	l, err := plain.Begin(sample, true, nil)
	if err != nil {
		return "", err
	}
	text := l.text(new([]byte), sample[l.Offset:])
	name := ByExtension(path)
	if name != "" && f.multiline == nil {
		return name, nil
	} else if name = containerOf(text); name != "" {
		return name, nil
	} else if f.multiline != nil {
		return f.sniff(path, sample, text, "syslog")
	} else if name = dialectOf(text); name != "" && f.header == "" {
		return name, nil
	}
	if f.delimiter != 0 || f.header != "" || f.trim {
		return "csv", nil
	}
	return f.sniff(path, sample, text, "json", "combined", "syslog", "logfmt")
}

// sniff returns the first of some formats that reads most of the sample, and else tells a table from plain lines. text
// is the sample in UTF-8.
func (f *Format) sniff(path string, sample, text []byte, names ...string) (string, error) {
	trial := *f
	for _, trial.name = range names {
		l, err := trial.Begin(sample, true, nil)
		if err != nil {
			return "", err
		}
		var out batch.Chunk
		trial.NewDecoder(trial.Columns(), nil).Decode(&out, l, sample[l.Offset:], 1, surveyClock())
		if out.Rows.Len == 0 && len(out.Rejects) == 0 {
			return "", fmt.Errorf("the format cannot be detected, so set format: %w", ErrEmpty)
		}
		// The sample may end inside the first object.
		if out.Rows.Len >= len(out.Rejects) && trial.confirms(text) || bytes.HasPrefix(bytes.TrimPrefix(text, []byte("[")), []byte(`{"`)) {
			return trial.name, nil
		}
	}
	if f.multiline != nil || startsWithCommaStamp(text) {
		return "lines", nil
	}
	h := fileHead{text: text, whole: true}
	h.skipComments(cmp.Or(f.comment, "# "))
	// A log whose lines all have one comma is no table, so a table needs a header or a value. If its first line reads
	// as a sentence, it needs a column of values.
	if g := likeliest(h.grids(f.delimiters()), 0); g.width > 1 && 4*g.regular >= 3*len(g.rows) {
		first := g.rows[g.firstFullRow()]
		if first.isSentence(path) && !g.hasColumnOfValues() {
			return "lines", nil
		}
		if first.hasValue() || !slices.ContainsFunc(first.fields, func(name []byte) bool { return bytes.ContainsAny(name, ":[=") }) {
			return "csv", nil
		}
	}
	return "lines", nil
}

// isSentence reports whether a space follows a delimiter, or in a file that is named as a log, stands anywhere.
func (r row) isSentence(path string) bool {
	if strings.Contains(strings.ToLower(filepath.Base(path)), ".log") {
		return slices.ContainsFunc(r.fields, func(field []byte) bool { return bytes.Contains(field, []byte(" ")) })
	}
	return slices.ContainsFunc(r.fields[1:], func(field []byte) bool { return hasPrefix(field, " ") })
}

// startsWithCommaStamp recognises the logs of Python and Log4j, whose 09:30:00,123 INFO is no pair of fields.
func startsWithCommaStamp(text []byte) bool {
	return regexp.MustCompile(`^[^,\n]*\d:\d\d:\d\d,\d{3}[ \]]`).Match(text)
}

// confirms guards the two formats that read nearly any log.
func (f *Format) confirms(text []byte) bool {
	like, lines := 0, 0
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' || f.isComment(line) {
			continue
		}
		lines++
		first, _ := cutWord(line)
		switch f.name {
		case "logfmt":
			if key, _, found := bytes.Cut(first, []byte("=")); found && !bytes.ContainsAny(key, ",;|\t") {
				like++
			}
		case "syslog":
			if looksLikeSyslog(line) {
				like++
			}
		default:
			return true
		}
	}
	return 2*like >= lines
}
