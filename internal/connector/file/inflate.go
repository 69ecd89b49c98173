package file

import (
	"bufio"
	"io"
	"iter"
	"slices"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

// inflateStep is how much is read, and inflated, at a time.
const inflateStep = 32 << 10

// inflater reads compressed data by offset. That is quick as long as the offset never goes down, also while the data grows.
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
	var m reader.Unzipper
	raw, out, asked := make([]byte, connector.TailSize+inflateStep), make([]byte, inflateStep), true
	m.Source = bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		for asked {
			n, err := z.consume(p, raw)
			if n > 0 {
				return n, nil
			} else if !reader.AtEnd(err) || m.Inside && !*z.growing {
				return 0, err
			} else if m.Inside {
				err = reader.ErrNotYet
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
		return 0, reader.ErrRewritten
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
