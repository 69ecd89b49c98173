package file

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

// mostLayers allows for a log that is written with gzip, and compressed again when it is rotated.
const mostLayers = 2

// content is an open file. Its offsets count bytes after decompression.
type content struct {
	file *os.File
	info fs.FileInfo
	// growing says that the end of the file is not the end of its content.
	growing bool
	// layers are empty for a plain file. The first reads the file, and the next reads the first.
	layers []*inflater
	// sniffed says that there have been enough bytes to tell how many layers there are.
	sniffed bool
}

func openContent(files *connector.Files, path string) (*content, error) {
	file, info, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	return &content{file: file, info: info}, nil
}

// openKnown opens a file, and returns ErrRewritten if another has taken its path.
func openKnown(files *connector.Files, path string, id connector.FileID) (*content, error) {
	c, err := openContent(files, path)
	if err == nil && connector.Identify(c.info) != id {
		c.close()
		return nil, reader.ErrRewritten
	}
	return c, err
}

func (c *content) ReadAt(p []byte, offset int64) (n int, err error) {
	if err = c.sniff(); err == nil {
		n, err = c.top().ReadAt(p, offset)
	}
	if c.growing && errors.Is(err, io.EOF) {
		err = reader.ErrNotYet
	}
	return n, err
}

func (c *content) top() io.ReaderAt {
	if len(c.layers) == 0 {
		return c.file
	}
	return c.layers[len(c.layers)-1]
}

// sniff finds out whether the file is compressed. It fails while there is too little to tell.
func (c *content) sniff() error {
	for !c.sniffed {
		var magic [reader.MagicSize]byte
		n, err := c.top().ReadAt(magic[:], 0)
		switch is, may := reader.IsZipped(magic[:n]); {
		case is && len(c.layers) < mostLayers:
			c.layers = append(c.layers, &inflater{source: c.top(), growing: &c.growing})
		case !may || n > 0 && !c.growing && magic[0] >= ' ': // a short text
			c.sniffed = true
		case n > 0 && !c.growing:
			return reader.DamageError{Cause: io.ErrUnexpectedEOF}
		default:
			return err
		}
	}
	return nil
}

func (c *content) zipped() bool {
	_ = c.sniff() // a fault shows when it is read
	return len(c.layers) > 0
}

// head returns up to the first n bytes. A fault shows when the file is read, so what is before it will do.
func (c *content) head(n int) []byte {
	head := make([]byte, n)
	n, _ = c.ReadAt(head, 0)
	return head[:n]
}

// glimpse returns a place near the start.
func (c *content) glimpse() connector.Place {
	head := c.head(connector.TailSize)
	return connector.PlaceAfter(int64(len(head)), head)
}

func (c *content) close() {
	for _, layer := range c.layers {
		layer.close()
	}
	c.file.Close()
}
