package reader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/weirstream/weir/internal/connector"
)

const gzipMagic = "\x1f\x8b"

// content is an open file. Its offsets count bytes after decompression.
type content struct {
	file *os.File
	info fs.FileInfo
	// growing says that the end of the file is not the end of its content.
	growing bool
	zip     *inflater // nil for a plain file
}

func openContent(files *connector.Files, path string) (*content, error) {
	file, info, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	c := &content{file: file, info: info}
	var magic [len(gzipMagic)]byte
	if n, _ := file.ReadAt(magic[:], 0); string(magic[:]) == gzipMagic || n < len(magic) && strings.HasSuffix(path, ".gz") {
		c.zip = &inflater{file: file}
	}
	return c, nil
}

// openKnown opens a file, and returns errRewritten if another has taken its path.
func openKnown(files *connector.Files, path string, id connector.FileID) (*content, error) {
	c, err := openContent(files, path)
	if err == nil && connector.Identify(c.info) != id {
		c.close()
		return nil, errRewritten
	}
	return c, err
}

func (c *content) ReadAt(p []byte, offset int64) (int, error) {
	if c.zip == nil {
		n, err := c.file.ReadAt(p, offset)
		if c.growing && errors.Is(err, io.EOF) {
			err = errNotYet
		}
		return n, err
	}
	n, err := c.zip.ReadAt(p, offset)
	if c.growing && errors.Is(err, io.ErrUnexpectedEOF) {
		err = errNotYet
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = damageError{err}
	}
	return n, err
}

// head returns up to the first n bytes, and whether they are all.
func (c *content) head(n int) ([]byte, bool, error) {
	head := make([]byte, n)
	n, err := c.ReadAt(head, 0)
	if atEnd(err) {
		return head[:n], errors.Is(err, io.EOF), nil
	}
	return head[:n], false, err
}

// glimpse returns a place near the start.
func (c *content) glimpse() connector.Place {
	head, _, _ := c.head(connector.TailSize) // a fault shows when it is read
	return connector.PlaceAfter(int64(len(head)), head)
}

func (c *content) close() { c.file.Close() }

// damageError means that a compressed file is corrupt or cut short.
type damageError struct{ cause error }

func (e damageError) Error() string {
	return fmt.Sprintf("the gzip data is damaged or cut short (%v)", e.cause)
}

// inflater reads a gzip file by offset. That is quick as long as the offset never goes down.
type inflater struct {
	file   *os.File
	source *io.SectionReader
	stream *gzip.Reader
	// window is the content from start on, as far as it has been inflated; err is what follows it.
	window []byte
	start  int64
	err    error
}

func (z *inflater) ReadAt(p []byte, offset int64) (int, error) {
	if z.source == nil || offset < z.start {
		z.source, z.window, z.start = io.NewSectionReader(z.file, 0, math.MaxInt64), z.window[:0], 0
		z.stream, z.err = gzip.NewReader(z.source)
	}
	for {
		drop := int(min(offset-z.start, int64(len(z.window))))
		z.window, z.start = slices.Delete(z.window, 0, drop), z.start+int64(drop)
		if z.start == offset && len(z.window) >= len(p) {
			return copy(p, z.window), nil
		} else if z.err != nil {
			return copy(p, z.window), z.err
		}
		z.window = slices.Grow(z.window, max(len(p)-len(z.window), 32<<10))
		var n int
		n, z.err = z.stream.Read(z.window[len(z.window):cap(z.window)])
		z.window = z.window[:len(z.window)+n]
	}
}

// consumed is how much of the compressed file has been read.
func (z *inflater) consumed() int64 {
	if z.source == nil {
		return 0
	}
	at, _ := z.source.Seek(0, io.SeekCurrent)
	return at
}
