package task

import (
	"bytes"
	"compress/flate"
	"sync"
)

// Deflater is one compressor for all of a node's sources, since each takes a megabyte. Its zero value is ready to use.
type Deflater struct {
	mu     sync.Mutex
	writer *flate.Writer
}

// Size returns the size of what gzip, which most shippers use, makes of a text.
func (d *Deflater) Size(text []byte) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	var packed bytes.Buffer
	if d.writer == nil {
		d.writer, _ = flate.NewWriter(nil, flate.DefaultCompression) // none of this can fail
	}
	d.writer.Reset(&packed)
	_, _ = d.writer.Write(text)
	_ = d.writer.Close()
	return packed.Len()
}
