package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/format"
	"github.com/weirstream/weir/internal/spec"
)

const (
	// mostSampled is how many of a pattern's files detection looks at.
	mostSampled = 16
	// maxTable is the most that a lookup table may hold: it travels to every node with its query.
	maxTable = 8 << 20
)

// Detect looks at this node's input, and fills a checked source's format and columns where they are missing. An
// endless source with no input yet may be returned without them. It fails for a path that is not allowed, and with
// fs.ErrNotExist for a finite source with no file.
func (h *Hub) Detect(ctx context.Context, source spec.Source) (spec.Source, error) {
	s, err := readSettings(source, Defaults{})
	if err != nil {
		return source, err
	}
	known := s.format.Name() != "" && len(s.columns) > 0
	if p, name, err := h.pipeOf(s); err != nil || p != nil && known {
		return source, err
	} else if p != nil {
		sample, whole, err := p.sample(ctx)
		if err != nil {
			return source, fmt.Errorf("%s: %w", name, err)
		}
		return detectIn(source, s, name, sample, whole)
	}
	if s.connector != "file" {
		return source, nil
	}
	pattern := h.host.Expand(s.path)
	found, err := findFiles(h.host.Files, pattern)
	if err != nil && (!s.endless || !errors.Is(err, fs.ErrNotExist)) {
		return source, err
	}
	merged, sampled := source, false
	for i := range min(len(found), mostSampled) {
		e := found[i*(len(found)-1)/max(1, min(len(found), mostSampled)-1)]
		one, ok, err := h.detectFile(source, s, e.path)
		if err == nil && ok && sampled {
			one, err = Widen(merged, one)
		}
		if err != nil {
			return source, err
		} else if ok {
			merged, sampled = one, true
		}
	}
	if sampled || known {
		return merged, nil
	}
	// With no content to go by, the name may still give the format.
	named, err := detectIn(source, s, pattern, nil, true)
	if err != nil && s.endless {
		return source, nil //nolint:nilerr // another node may have input
	}
	return named, err
}

// detectFile reports false for an empty file. It also finds a file that cannot be read as declared.
func (h *Hub) detectFile(source spec.Source, s *settings, path string) (spec.Source, bool, error) {
	c, err := openContent(h.host.Files, path)
	if err != nil {
		if s.endless && !errors.Is(err, connector.ErrNotAllowed) {
			err = nil // it is waited for
		}
		return source, false, err
	}
	defer c.close()
	c.growing = s.endless
	size := format.SampleSize
	if s.format.Name() != "" && len(s.columns) > 0 {
		size = format.HeadSize
	}
	sample, whole, err := c.head(size)
	if len(sample) == 0 {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
		return source, false, err
	}
	detected, err := detectIn(source, s, path, sample, whole)
	if errors.Is(err, format.ErrEmpty) || errors.Is(err, format.ErrShort) {
		return source, false, nil
	}
	return detected, err == nil, err
}

func detectIn(source spec.Source, s *settings, path string, sample []byte, whole bool) (_ spec.Source, err error) {
	name := s.format.Name()
	switch {
	case len(s.columns) == 0:
		name, source.Columns, err = s.format.Detect(path, sample, whole)
	case name == "":
		name, err = s.format.DetectName(path, sample)
	default:
		if _, err = s.format.Begin(sample, whole, s.columns); errors.Is(err, format.ErrShort) {
			err = nil
		}
	}
	if err != nil {
		return source, fmt.Errorf("%s: %w", path, err)
	}
	source.Options = maps.Clone(s.frozen)
	source.Options["format"] = name
	if source, err = Check(source, Defaults{}); err != nil || len(s.columns) == 0 || s.format.Name() != "" {
		return source, err
	}
	// Only now that the format is known can a header be held against the declared columns.
	if s, err = readSettings(source, Defaults{}); err != nil {
		return source, err
	}
	return detectIn(source, s, path, sample, whole)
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
	if source, err = h.Detect(ctx, source); err != nil {
		return nil, err
	}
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
