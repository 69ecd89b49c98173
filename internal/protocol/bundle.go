package protocol

import (
	"fmt"

	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

const bundleVersion = 2

// Bundle is the frames of one commit, as one record in a source's log.
type Bundle struct {
	// Checkpoint is empty, except in a folder of format 1, where a bundle with a copy of it could be a whole commit.
	Checkpoint []byte
	Frames     []EncodedFrame
}

// EncodedFrame is a frame, and its bytes as a link carries them.
type EncodedFrame struct {
	Frame
	Data []byte
}

func EncodeBundle(frames []Frame) []byte {
	size := 16
	for i := range frames {
		size += frames[i].room()
	}
	w := wire.Writer{Data: make([]byte, 0, size)}
	w.Byte(bundleVersion)
	w.Bytes(nil)
	for i := range frames {
		frames[i].write(&w)
	}
	return w.Data
}

// DecodeBundle returns a bundle of at least one frame, which shares data's memory.
func DecodeBundle(data []byte) (Bundle, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != bundleVersion {
		return Bundle{}, fmt.Errorf("spool version %d is not known to this release", version)
	}
	b := Bundle{Checkpoint: r.Bytes()}
	for len(b.Frames) == 0 || len(r.Data) > 0 {
		rest := r.Data
		f, err := readFrame(&r)
		if err != nil {
			return Bundle{}, err
		}
		b.Frames = append(b.Frames, EncodedFrame{f, rest[:len(rest)-len(r.Data)]})
	}
	return b, nil
}

// The kinds of record in a source's log.
const (
	BundleRecord store.Kind = iota + 1
	StateRecord
	// MissedRecord has the event time up to which a source that went back may lack rows, or have sent them twice.
	MissedRecord
)
