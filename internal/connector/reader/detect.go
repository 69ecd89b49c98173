package reader

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Detection is a source with the format and columns of its input.
type Detection struct {
	Source spec.Source `json:"source"`
	// Survey is what gave the columns. It is nil if they are declared or fixed.
	Survey *format.Survey `json:"survey,omitempty"`
}

// Notes tell of the detected types that the user may not expect.
func (d Detection) Notes() []string {
	if d.Survey == nil {
		return nil
	}
	result, _ := d.Survey.Result() // a fault has been reported
	return result.Notes
}

// withSurvey gives the source the columns of a survey.
func (d Detection) withSurvey(survey *format.Survey) (Detection, error) {
	result, err := survey.Result()
	if err != nil {
		return d, err
	}
	d.Source.Columns, d.Source.Keys, d.Source.Detected, d.Survey = result.Columns, result.Keys, true, survey
	d.Source.Dates, d.Source.Outlines = result.Dates, result.Outlines
	return d, nil
}

func (d Detection) isBlank() bool {
	return len(d.Source.Columns) == 0 || d.Source.Options["format"] == ""
}

// Widen merges what two nodes detected of one source. Either may have found nothing.
func Widen(a, b Detection) (Detection, error) {
	if b.isBlank() {
		return a, nil
	} else if a.isBlank() {
		return b, nil
	}
	if err := sameFormat(a.Source.Name, a.Source.Options["format"], b.Source.Options["format"]); err != nil {
		return a, err
	}
	if a.Survey == nil || b.Survey == nil {
		return a, nil
	}
	var merged format.Survey
	merged.Merge(a.Survey)
	merged.Merge(b.Survey)
	return a.withSurvey(&merged)
}

func sameFormat(source, ours, theirs string) error {
	// Each file of a table has its own delimiter.
	kind := func(name string) string { return strings.Replace(strings.ToLower(name), "tsv", "csv", 1) }
	if kind(ours) != kind(theirs) {
		return fmt.Errorf("the input of %s is %s in one place and %s in another: give it one format, or a narrower path", source, ours, theirs)
	}
	return nil
}

// Detector looks at the inputs of one source.
type Detector struct {
	Declared *Settings
	// Source has the format once an input has given it, and then settings is set, and surveyor if columns are wanted.
	Source   spec.Source
	settings *Settings
	Surveyor *Surveyor
}

func (d *Detector) Close() {
	if d.Surveyor != nil {
		d.Surveyor.queue.close()
	}
}

// UpToEnd is content that seems not yet written past an offset, unless it ends there.
type UpToEnd UpTo

func (u UpToEnd) ReadAt(p []byte, offset int64) (int, error) {
	n, err := UpTo(u).ReadAt(p, offset)
	if errors.Is(err, ErrNotYet) {
		if _, next := u.ReaderAt.ReadAt(make([]byte, 1), offset+int64(n)); errors.Is(next, io.EOF) {
			err = next
		}
	}
	return n, err
}

// Settle takes the format from an input's head, unless it is empty. It also finds one that cannot be read as declared.
func (d *Detector) Settle(path string, content io.ReaderAt) error {
	head := make([]byte, format.HeadSize+1)
	n, end := content.ReadAt(head, 0)
	if n == 0 && AtEnd(end) {
		return nil
	} else if n == 0 {
		return end
	}
	name, err := d.Declared.Format.DetectName(path, head[:n])
	if errors.Is(err, format.ErrEmpty) {
		return nil
	} else if err != nil {
		return err
	}
	if err := d.name(name); err != nil || d.Surveyor != nil {
		return err
	}
	if _, err := d.settings.Format.Begin(head[:n], errors.Is(end, io.EOF), d.settings.Columns); !errors.Is(err, format.ErrShort) {
		return err
	}
	return nil
}

// name gives the source its format.
func (d *Detector) name(name string) (err error) {
	if d.settings != nil {
		return sameFormat(d.Source.Name, d.settings.Format.Name(), name)
	}
	d.Source.Options = maps.Clone(d.Declared.Options)
	d.Source.Options["format"] = name
	if d.settings, err = ReadSettings(d.Source, Defaults{}, d.Declared.connectors); err != nil {
		return err
	}
	d.Source = d.settings.Fill(d.Source)
	if len(d.settings.Columns) == 0 {
		d.Surveyor = newSurveyor(d.settings)
	}
	return nil
}

// Result returns what the inputs have shown.
func (d *Detector) Result(path string) (Detection, error) {
	var err error
	if d.settings == nil && (d.Declared.Format.Name() == "" || len(d.Declared.Columns) == 0) {
		// With no content to go by, the name may still give the format.
		var name string
		if name, err = d.Declared.Format.DetectName(path, nil); err == nil {
			err = d.name(name)
		}
	}
	found := Detection{Source: d.Source}
	if err == nil && d.Surveyor != nil {
		found, err = found.withSurvey(&d.Surveyor.Found)
	}
	if errors.Is(err, format.ErrEmpty) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return found, err
}
