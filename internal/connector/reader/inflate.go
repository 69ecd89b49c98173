package reader

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/weirstream/weir/internal/connector"
)

const (
	gzipMagic = "\x1f\x8b"
	// inflateStep is how much is read, and inflated, at a time.
	inflateStep = 32 << 10
)

// damageError means that a compressed file is corrupt or cut short.
type damageError struct{ cause error }

func (e damageError) Error() string {
	return fmt.Sprintf("the gzip data is damaged or cut short (%v)", e.cause)
}

// damaged blames the data for an error of the decompressor, unless it was rewritten during the read.
func damaged(err error) error {
	if _, is := errors.AsType[damageError](err); is || errors.Is(err, errRewritten) {
		return err
	}
	return damageError{err}
}

// members inflates one gzip member after another. Like gzip itself, it passes over zeros that pad them.
type members struct {
	source *bufio.Reader
	stream gzip.Reader
	inside bool
}

func (m *members) Read(p []byte) (int, error) {
	for !m.inside {
		next, err := m.source.Peek(1)
		if err != nil {
			return 0, err
		} else if next[0] == 0 {
			_, _ = m.source.Discard(1)
			continue
		}
		m.inside = true
		if err := m.stream.Reset(m.source); err != nil {
			return 0, damaged(err)
		}
		m.stream.Multistream(false)
	}
	n, err := m.stream.Read(p)
	if errors.Is(err, io.EOF) {
		m.inside, err = false, nil
	} else if err != nil {
		err = damaged(err)
	}
	return n, err
}

// inflater reads gzip data by offset. That is quick as long as the offset never goes down, also while the data grows.
type inflater struct {
	source io.ReaderAt
	// growing says that a member which is cut short is still being written.
	growing *bool
	// consumed is how much of the source has been read.
	consumed connector.Place
	// next gives more content. The decompressor cannot go on after an error, so it is suspended where its input runs out.
	next func() ([]byte, error, bool)
	stop func()
	// window is the content from start on, as far as it has been inflated.
	window []byte
	start  int64
}

func (z *inflater) ReadAt(p []byte, offset int64) (int, error) {
	if z.next == nil || offset < z.start || !z.consumed.In(z.source) {
		z.close()
		z.consumed, z.window, z.start = connector.Place{}, z.window[:0], 0
		z.next, z.stop = iter.Pull2(z.inflate)
	}
	for {
		drop := int(min(offset-z.start, int64(len(z.window))))
		z.window, z.start = slices.Delete(z.window, 0, drop), z.start+int64(drop)
		if z.start == offset && len(z.window) >= len(p) {
			return copy(p, z.window), nil
		}
		more, err, _ := z.next()
		if err != nil {
			return copy(p, z.window), err
		}
		z.window = append(z.window, more...)
	}
}

// inflate yields content or an error, for as long as it is asked.
func (z *inflater) inflate(yield func([]byte, error) bool) {
	var m members
	raw, out, asked := make([]byte, connector.TailSize+inflateStep), make([]byte, inflateStep), true
	m.source = bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		for asked {
			n, err := z.consume(p, raw)
			if n > 0 {
				return n, nil
			} else if !atEnd(err) || m.inside && !*z.growing {
				return 0, err
			} else if m.inside {
				err = errNotYet
			}
			asked = yield(nil, err)
		}
		return 0, io.ErrClosedPipe
	}), inflateStep)
	var err error
	for asked && err == nil {
		var n int
		if n, err = m.Read(out); asked && n > 0 {
			asked = yield(out[:n], nil)
		}
	}
	for asked {
		asked = yield(nil, err)
	}
}

// consume reads on in the source, by way of a buffer that has room for the checksum's bytes too.
func (z *inflater) consume(p, buffer []byte) (int, error) {
	at := z.consumed.Offset
	tail := int(min(at, connector.TailSize))
	n, err := z.source.ReadAt(buffer[:min(len(buffer), tail+len(p))], at-int64(tail))
	if n < tail || connector.PlaceAfter(at, buffer[:tail]) != z.consumed {
		return 0, errRewritten
	}
	z.consumed = connector.PlaceAfter(at+int64(n-tail), buffer[:n])
	return copy(p, buffer[tail:n]), err
}

func (z *inflater) close() {
	if z.stop != nil {
		z.stop()
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
