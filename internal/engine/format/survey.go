package format

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

const maxDetectedColumns = 2000

// Survey is what detection has found in some input. Those of blocks, files and nodes merge, and only then give types.
type Survey struct {
	// Findings are in the order in which their keys first came.
	Findings []Finding `json:"findings,omitempty"`
	// Overflowed says that there are too many keys.
	Overflowed bool `json:"overflowed,omitempty"`
	// Partial says that there is, or will be, more input.
	Partial bool `json:"partial,omitempty"`
	// Fault describes the first record that could not be read, and Note the first rows that were taken for titles.
	Fault string `json:"fault,omitempty"`
	Note  string `json:"note,omitempty"`
}

// Finding is what a survey has found under one spelling of a key.
type Finding struct {
	Key   string `json:"key"`
	Kinds kinds  `json:"kinds,omitempty"`
	// Aside has the kinds in rows that may be no data: comments, units and totals.
	Aside kinds `json:"aside,omitempty"`
	// Apart says that a record has the key in another letter case too.
	Apart bool `json:"apart,omitempty"`
	// Doubt describes the first value that has two readings.
	Doubt string `json:"doubt,omitempty"`
	// Numbers and Words count values, roughly. Word is the first that is only text.
	Numbers int64  `json:"numbers,omitempty"`
	Words   int64  `json:"words,omitempty"`
	Word    string `json:"word,omitempty"`
	// Members has the keys of nested objects, from a sample of the nested values.
	Members members `json:"members,omitempty"`
	sampled int
}

// Merge adds what was found in later input.
func (s *Survey) Merge(later *Survey) {
	s.Overflowed, s.Partial = s.Overflowed || later.Overflowed, s.Partial || later.Partial
	s.Fault, s.Note = cmp.Or(s.Fault, later.Fault), cmp.Or(s.Note, later.Note)
	index := make(map[string]int, len(s.Findings))
	for i := range s.Findings {
		index[s.Findings[i].Key] = i
	}
	for _, found := range later.Findings {
		if i, known := index[found.Key]; known {
			s.Findings[i].merge(found)
		} else if len(s.Findings) < maxDetectedColumns {
			s.Findings = append(s.Findings, found)
		} else {
			s.Overflowed = true
		}
	}
}

func (f *Finding) merge(later Finding) {
	f.Kinds, f.Aside, f.Apart = f.Kinds|later.Kinds, f.Aside|later.Aside, f.Apart || later.Apart
	f.Numbers, f.Words = f.Numbers+later.Numbers, f.Words+later.Words
	f.Doubt, f.Word = cmp.Or(f.Doubt, later.Doubt), cmp.Or(f.Word, later.Word)
	f.Members = slices.Clip(f.Members) // another survey may share it
	for _, path := range later.Members {
		f.Members.add([]byte(path))
	}
}

// unreadable describes input of which no record can be read.
type unreadable string

func (u unreadable) Error() string { return string(u) }

// FoundNoRow reports whether detection failed only for want of a row, which other input may have.
func FoundNoRow(err error) bool {
	_, bad := errors.AsType[unreadable](err)
	return bad || errors.Is(err, ErrEmpty)
}

// Detected is the result of a survey.
type Detected struct {
	Columns batch.Schema
	// Keys gives the column of each key that could not name its own.
	Keys map[string]string
	// Dates names the TIMESTAMP columns that have only dates.
	Dates []string
	// Outlines has the keys of each JSON column's objects.
	Outlines map[string]string
	// Notes tell of choices that the user may not expect.
	Notes []string
}

// Result returns the columns. It refuses one that would be text only for want of an option, and sort wrongly unseen.
func (s *Survey) Result() (Detected, error) {
	var d Detected
	switch {
	case s.Overflowed:
		return d, fmt.Errorf("the input has more than %d columns: declare those that you need with CREATE SOURCE", maxDetectedColumns)
	case len(s.Findings) == 0 && s.Fault != "":
		return d, unreadable(s.Fault)
	case len(s.Findings) == 0:
		return d, ErrEmpty
	case s.Note != "":
		d.Notes = []string{s.Note}
	}
	findings := s.byColumn()
	for i, name := range columnNames(findings) {
		found := findings[i]
		typ, why := found.typ(s.Partial)
		if found.Doubt != "" && typ != batch.Text && typ != batch.JSON {
			return d, fmt.Errorf("%s in CREATE SOURCE, or declare the column TEXT", found.Doubt)
		}
		if why != "" {
			d.Notes = append(d.Notes, fmt.Sprintf("the column %s is TEXT, as %s", Visible(name), why))
		}
		if typ == batch.Timestamp && (found.Kinds|found.Aside)&kindClock == 0 {
			d.Dates = append(d.Dates, name)
		}
		if len(found.Members) > 0 {
			if d.Outlines == nil {
				d.Outlines = map[string]string{}
			}
			d.Outlines[name] = string(found.Members.appendOutline(nil, ""))
		}
		d.Columns = append(d.Columns, batch.Field{Name: name, Type: typ})
		if name != found.Key {
			if d.Keys == nil {
				d.Keys = map[string]string{}
			}
			d.Keys[found.Key] = name
		}
	}
	return d, nil
}

// fold makes the keys that match one column the same.
func fold(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

// byColumn merges the spellings of each key, unless a record has two of them.
func (s *Survey) byColumn() (merged []Finding) {
	apart, index := map[string]bool{}, map[string]int{}
	for _, found := range s.Findings {
		apart[fold(found.Key)] = apart[fold(found.Key)] || found.Apart
	}
	for _, found := range s.Findings {
		key := fold(found.Key)
		if i, known := index[key]; known && !apart[key] {
			merged[i].merge(found)
		} else {
			index[key], merged = len(merged), append(merged, found)
		}
	}
	return merged
}

// columnNames gives each key its own name if it can, and else one that no key has.
func columnNames(findings []Finding) []string {
	names := make([]string, len(findings))
	taken := map[string]bool{"": true}
	for i, found := range findings {
		if !taken[fold(found.Key)] {
			names[i], taken[fold(found.Key)] = found.Key, true
		}
	}
	for i, found := range findings {
		if names[i] != "" {
			continue
		}
		base := cmp.Or(strings.TrimSpace(found.Key), positionName(i))
		names[i] = base
		for n := 1; taken[fold(names[i])]; n++ {
			names[i] = fmt.Sprintf("%s_%d", base, n)
		}
		taken[fold(names[i])] = true
	}
	return names
}

// versionName matches os_version and appVersion, but not conversion.
var versionName = regexp.MustCompile(`(?i:^release|(^|[^a-z])(version|firmware|ver|fw))$|Version$`)

// typ returns the column's type. If that is TEXT where numbers may be expected, it also says why.
func (f *Finding) typ(partial bool) (_ batch.Type, why string) {
	const advice = "declare the columns to read it as numbers"
	k := f.Kinds | f.Aside
	if k.typ() == batch.Text && f.Kinds != 0 {
		k = f.Kinds
	}
	switch typ := k.typ(); {
	case typ == 0 && partial:
		return batch.Text, "it has no value yet: " + advice
	case typ == 0:
		return batch.Text, ""
	case typ == batch.Double && versionName.MatchString(f.Key) && (partial || k&(kindPadded|kindAmount) != kindAmount):
		return batch.Text, ""
	case typ != batch.Text || f.Numbers <= f.Words:
		return typ, ""
	case f.Word != "":
		return typ, fmt.Sprintf("it has '%s' among its numbers: if that means no value, set nullstr", f.Word)
	case k&(kindBoolean|kindTime) != 0:
		return typ, "it has Booleans or times among its numbers: declare the columns to read it as one type"
	case versionName.MatchString(f.Key):
		return typ, ""
	}
	return batch.Text, "a number would change a value such as 007, 1.10, 12e5 or a long integer: " + advice
}
