package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// mostSampled is how many of a pattern's files are looked at if the columns are declared.
	mostSampled = 16
	// Endless input has its columns detected from this many of its files at most, and this many bytes in all.
	mostSurveyed  = 64
	surveyedBytes = 64 << 20
	// maxTable is the most that a lookup table may hold: it travels to every node with its query.
	maxTable = 8 << 20
)

// Detection is a source with the format and columns of its input.
type Detection struct {
	Source spec.Source `json:"source"`
	// Survey is what gave the columns. It is nil if they are declared or fixed, and from a node of an older release.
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
	if a.Survey == nil && b.Survey == nil && slices.Equal(a.Source.Columns, b.Source.Columns) {
		return a, nil
	}
	var merged format.Survey
	for _, d := range []Detection{a, b} {
		merged.Merge(cmp.Or(d.Survey, format.SurveyOf(d.Source.Columns)))
	}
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

// Detect looks at this node's input, and fills a checked source's format and columns where they are missing. To find
// the columns of finite input, it reads all of it. An endless source with no input yet may be returned without them. It
// fails for a path that is not allowed, and with fs.ErrNotExist for a finite source with no file.
func (h *Hub) Detect(ctx context.Context, source spec.Source) (Detection, error) {
	s, err := readSettings(source, Defaults{})
	if err != nil {
		return Detection{Source: source}, err
	}
	d := &detector{declared: s, source: source}
	defer d.close()
	p, name, err := h.pipeOf(s)
	switch {
	case err != nil, p == nil && s.connector != "file", p != nil && s.format.Name() != "" && len(s.columns) > 0:
		return Detection{Source: source}, err
	case p != nil:
		err = d.lookAtPipe(ctx, name, p)
	default:
		name = h.host.Expand(s.path)
		err = d.lookAtFiles(ctx, h.host.Files, name)
	}
	if err != nil {
		return Detection{Source: source}, err
	}
	found, err := d.result(name)
	if errors.Is(err, format.ErrEmpty) && s.endless && p == nil {
		return Detection{Source: source}, nil // another node may have input
	}
	return found, err
}

// detector looks at the inputs of one source.
type detector struct {
	declared *settings
	// source has the format once an input has given it, and then settings is set, and surveyor if columns are wanted.
	source   spec.Source
	settings *settings
	surveyor *surveyor
}

func (d *detector) close() {
	if d.surveyor != nil {
		d.surveyor.queue.close()
	}
}

func (d *detector) lookAtPipe(ctx context.Context, name string, p *pipe) error {
	// The format may fix the columns, and then a sample is all that is needed.
	size, err := p.hold(ctx, true)
	if err == nil {
		err = d.settle(name, upToEnd{p, size})
	}
	if err == nil && d.surveyor != nil {
		size, err = p.hold(ctx, d.declared.endless)
	}
	if err == nil && d.surveyor != nil {
		_, end := p.ReadAt(make([]byte, 1), size)
		d.surveyor.found.Partial = !errors.Is(end, io.EOF)
		err = d.surveyor.read(ctx, name, upToEnd{p, size})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// upToEnd is content that seems not yet written past an offset, unless it ends there.
type upToEnd upTo

func (u upToEnd) ReadAt(p []byte, offset int64) (int, error) {
	n, err := upTo(u).ReadAt(p, offset)
	if errors.Is(err, errNotYet) {
		if _, next := u.ReaderAt.ReadAt(make([]byte, 1), offset+int64(n)); errors.Is(next, io.EOF) {
			err = next
		}
	}
	return n, err
}

func (d *detector) lookAtFiles(ctx context.Context, files *connector.Files, pattern string) error {
	s := d.declared
	found, err := findFiles(files, pattern)
	if err != nil && (!s.endless || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	most := len(found)
	if len(s.columns) > 0 {
		most = min(most, mostSampled)
	} else if s.endless {
		most = min(most, mostSurveyed)
	}
	for i := range most {
		path := found[i*(len(found)-1)/max(1, most-1)].path
		c, err := openContent(files, path)
		if err != nil && s.endless && !errors.Is(err, connector.ErrNotAllowed) {
			continue // it is waited for
		} else if err != nil {
			return err
		}
		err = d.lookAtFile(ctx, path, c, surveyedBytes/int64(most))
		if c.close(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// lookAtFile surveys all of a finite file, and up to share bytes of a followed one.
func (d *detector) lookAtFile(ctx context.Context, path string, c *content, share int64) error {
	c.growing = d.declared.endless
	if err := d.settle(path, c); err != nil || d.surveyor == nil {
		return err
	}
	content := io.ReaderAt(c)
	if d.surveyor.found.Partial = c.growing; c.growing {
		content = upToEnd{c, share}
	}
	err := d.surveyor.read(ctx, path, content)
	if _, damaged := errors.AsType[damageError](err); c.growing && (damaged || isMoved(err)) {
		return nil // the reader reports it
	}
	return err
}

// settle takes the format from an input's head, unless it is empty. It also finds one that cannot be read as declared.
func (d *detector) settle(path string, content io.ReaderAt) error {
	head := make([]byte, format.HeadSize+1)
	n, end := content.ReadAt(head, 0)
	if n == 0 && atEnd(end) {
		return nil
	} else if n == 0 {
		return end
	}
	name, err := d.declared.format.DetectName(path, head[:n])
	if errors.Is(err, format.ErrEmpty) {
		return nil
	} else if err != nil {
		return err
	}
	if err := d.name(name); err != nil || d.surveyor != nil {
		return err
	}
	if _, err := d.settings.format.Begin(head[:n], errors.Is(end, io.EOF), d.settings.columns); !errors.Is(err, format.ErrShort) {
		return err
	}
	return nil
}

// name gives the source its format.
func (d *detector) name(name string) (err error) {
	if d.settings != nil {
		return sameFormat(d.source.Name, d.settings.format.Name(), name)
	}
	d.source.Options = maps.Clone(d.declared.frozen)
	d.source.Options["format"] = name
	if d.source, err = Check(d.source, Defaults{}); err != nil {
		return err
	}
	if d.settings, err = readSettings(d.source, Defaults{}); err == nil && len(d.settings.columns) == 0 {
		d.surveyor = newSurveyor(d.settings)
	}
	return err
}

func (d *detector) result(path string) (Detection, error) {
	var err error
	if d.settings == nil && (d.declared.format.Name() == "" || len(d.declared.columns) == 0) {
		// With no content to go by, the name may still give the format.
		var name string
		if name, err = d.declared.format.DetectName(path, nil); err == nil {
			err = d.name(name)
		}
	}
	found := Detection{Source: d.source}
	if err == nil && d.surveyor != nil {
		found, err = found.withSurvey(&d.surveyor.found)
	}
	if errors.Is(err, format.ErrEmpty) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return found, err
}

// ReadTable reads all of a file as it is now, for a lookup. A bad row is an error, because a missing one would go unseen.
func (h *Hub) ReadTable(ctx context.Context, source spec.Source) (*batch.Batch, error) {
	s, err := readSettings(source, Defaults{})
	if err != nil {
		return nil, err
	}
	if s.connector != "file" && s.connector != "stdin" {
		return nil, fmt.Errorf("a lookup table must be a file, and %s has connector = '%s'", s.name, s.connector)
	}
	source.Options, source.Watermark = s.frozen, nil
	source.Options["follow"], source.Options["start"] = "false", "earliest"
	delete(source.Options, "rate")
	found, err := h.Detect(ctx, source)
	if err != nil {
		return nil, err
	}
	source = found.Source
	r, err := h.Open("", source, Start{Watermark: batch.MinTime})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for table := batch.New(source.Columns); ; {
		step, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			return table, nil
		} else if err != nil {
			return nil, err
		}
		if len(step.Chunk.Rejects) > 0 {
			bad := step.Chunk.Rejects[0]
			return nil, fmt.Errorf("%s:%d: %s; every row of a lookup table must be good", step.Chunk.Origin, bad.Line, bad.Reason)
		}
		if table.Append(step.Chunk.Rows); table.Size() > maxTable {
			return nil, fmt.Errorf("the lookup table %s holds more than %s: declare only the columns that are used", s.name, spec.FormatSize(maxTable))
		}
	}
}
