package task

import (
	"fmt"

	"github.com/weirstream/weir/internal/wire"
)

const bundleVersion = 2

// bundle is the frames of one commit, as one record in a source's log.
type bundle struct {
	// checkpoint, if not empty, is a copy of the commit's checkpoint. Storing the bundle is then the commit.
	checkpoint []byte
	frames     []encodedFrame
}

// encodedFrame is a frame, and its bytes as a link carries them.
type encodedFrame struct {
	frame
	data []byte
}

func encodeBundle(checkpoint []byte, frames []frame) []byte {
	size := 16 + len(checkpoint)
	for i := range frames {
		size += frames[i].room()
	}
	w := wire.Writer{Data: make([]byte, 0, size)}
	w.Byte(bundleVersion)
	w.Bytes(checkpoint)
	for i := range frames {
		frames[i].write(&w)
	}
	return w.Data
}

// decodeBundle returns a bundle of at least one frame, which shares data's memory.
func decodeBundle(data []byte) (bundle, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != bundleVersion {
		return bundle{}, fmt.Errorf("spool version %d is not known to this release", version)
	}
	b := bundle{checkpoint: r.Bytes()}
	for len(b.frames) == 0 || len(r.Data) > 0 {
		rest := r.Data
		f, err := readFrame(&r)
		if err != nil {
			return bundle{}, err
		}
		b.frames = append(b.frames, encodedFrame{f, rest[:len(rest)-len(r.Data)]})
	}
	return b, nil
}
