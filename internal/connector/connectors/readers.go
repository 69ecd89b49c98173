package connectors

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/connector/stdio"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

// Readers is what one node's readers have in common. It is safe for concurrent use.
type Readers struct {
	*reader.Inboxes
	Files   *file.Sources
	pipes   *stdio.Pipes
	host    *connector.Host
	buffers reader.Buffers
}

// NewReaders returns a node's readers. Standard input must be detected and read through the same ones.
func NewReaders(host *connector.Host) *Readers {
	return &Readers{Inboxes: reader.NewInboxes(host, sources()), Files: file.NewSources(host), pipes: stdio.NewPipes(host), host: host}
}

// Open starts reading a source whose format and columns are known. The cursor is a durable name, one for each query
// and source.
func (h *Readers) Open(cursor string, source spec.Source, start reader.Start) (*reader.Reader, error) {
	settings, err := readSettings(source)
	if err != nil {
		return nil, err
	}
	return reader.Open(h.host, &h.buffers, settings, start, func(s *reader.Base, saved *wire.Reader) (reader.Input, error) {
		switch p, err := h.pipes.Of(settings); {
		case err != nil:
			return nil, err
		case p != nil:
			return p.Open(s, saved), nil
		case s.Path != "":
			return h.Files.Open(s, saved)
		case s.Feed != nil:
			return h.OpenCursor(cursor, s, saved)
		default:
			return s.Open(h.host, s, saved)
		}
	})
}

// IsPipe reports whether a source's input can be read only once, so that its readers must keep together.
func (h *Readers) IsPipe(source spec.Source) bool {
	s, err := readSettings(source)
	if err != nil {
		return false
	}
	p, _ := h.pipes.Of(s)
	return p != nil
}

// Rereads reports whether a source's input can be read again from an earlier position, and whether it then comes in the same order.
func (h *Readers) Rereads(source spec.Source) (again, ordered bool) {
	s, err := readSettings(source)
	if err != nil || !s.Seeks || s.Feed != nil || h.IsPipe(source) || source.UsesHidden(spec.ReceivedColumn) {
		return false, false
	}
	return true, s.Path != "" && !file.IsGlob(s.Path)
}

// Close stops all that the readers have in common. Close each of them first.
func (h *Readers) Close() error {
	h.Files.Close()
	h.Inboxes.Close()
	h.pipes.Close()
	return nil
}

// Detect looks at this node's input, and fills a checked source's format and columns where they are missing. To find
// the columns of finite input, it reads all of it. An endless source with no input yet may be returned without them. It
// fails for a path that is not allowed, and with fs.ErrNotExist for a finite source with no file.
func (h *Readers) Detect(ctx context.Context, source spec.Source) (reader.Detection, error) {
	s, err := readSettings(source)
	if err != nil {
		return reader.Detection{Source: source}, err
	}
	d := &reader.Detector{Declared: s, Source: source}
	defer d.Close()
	name := h.host.Expand(s.Path)
	p, err := h.pipes.Of(s)
	switch {
	case err != nil, !s.Detects(), p != nil && s.Format.Name() != "" && len(s.Columns) > 0:
		return reader.Detection{Source: source}, err
	case p != nil:
		name, err = p.Name, p.Detect(ctx, d)
	default:
		err = file.Detect(ctx, d, h.host.Files, name)
	}
	if err != nil {
		return reader.Detection{Source: source}, err
	}
	found, err := d.Result(name)
	if errors.Is(err, format.ErrEmpty) && s.Endless && p == nil {
		return reader.Detection{Source: source}, nil // another node may have input
	}
	return found, err
}

const (
	// maxTable is the most input that a lookup table may have.
	maxTable = 256 << 20
	// maxTableMemory bounds one whose rows are mostly columns that they lack.
	maxTableMemory = 8 * maxTable
)

var errLargeTable = errors.New("a lookup table may be 256 MB: leave out rows or columns, or with finite input declare it as a source with a nodes option")

// CheckTable refuses a lookup table by the size of its files, without reading them.
func (h *Readers) CheckTable(source spec.Source) error {
	if size := file.Size(h.host.Files, h.host.Expand(source.Options["path"])); size > maxTable {
		return fmt.Errorf("it is %s, and %w", spec.FormatSize(float64(size)), errLargeTable)
	}
	return nil
}

// ReadTable reads all of a file as it is now, for a lookup. A bad row is an error, because a missing one would go unseen.
func (h *Readers) ReadTable(ctx context.Context, source spec.Source) (*batch.Batch, error) {
	s, err := readSettings(source)
	if err != nil {
		return nil, err
	}
	if !s.Detects() {
		return nil, fmt.Errorf("a lookup table must be a file, and %s has connector = '%s'", s.Name, s.Connector)
	}
	if err := h.CheckTable(source); err != nil {
		return nil, err
	}
	source.Options, source.Watermark = s.Options, nil
	source.Options["follow"], source.Options["start"] = "false", "earliest"
	delete(source.Options, "rate")
	found, err := h.Detect(ctx, source)
	if err != nil {
		return nil, err
	}
	source = found.Source
	r, err := h.Open("", source, reader.Start{Watermark: batch.MinTime})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// Chunks are joined at the end, so that long columns are not copied over and over as they grow.
	var chunks []*batch.Batch
	for input, held := int64(0), 0; ; {
		step, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			return batch.Concat(source.Schema(), chunks), nil
		} else if err != nil {
			return nil, err
		}
		if len(step.Chunk.Rejects) > 0 {
			bad := step.Chunk.Rejects[0]
			return nil, fmt.Errorf("%s:%d: %s; every row of a lookup table must be good", step.Chunk.Origin, bad.Line, bad.Reason)
		}
		if input, held = input+step.Bytes, held+step.Chunk.Rows.Size(); input > maxTable {
			return nil, fmt.Errorf("it is too large once unpacked, as %w", errLargeTable)
		} else if held > maxTableMemory {
			return nil, errors.New("it would take more than 2 GB of memory: declare only the columns that are used")
		}
		chunks = append(chunks, batch.Concat(source.Schema(), []*batch.Batch{step.Chunk.Rows}))
	}
}
