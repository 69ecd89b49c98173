package reader

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// A zstd frame starts with zstdMagic. pzstd puts a frame to be skipped before each.
const (
	zstdMagic     = "\x28\xb5\x2f\xfd"
	zstdSkipMagic = "\x50\x2a\x4d\x18"
	// zstdWindow is the most that the zstd command takes without being told to.
	zstdWindow = 128 << 20
)

// zstdFrame reads one frame as RFC 8878 lays it out, and no further. The decoder alone would not say where one ends, and a
// file that may grow is whole only there.
type zstdFrame struct {
	source *bufio.Reader
	// left is what remains of the header or of a block, and last says that no block follows.
	left     int64
	last     bool
	checksum int64
}

func openZstdFrame(source *bufio.Reader) (*zstdFrame, error) {
	head, err := source.Peek(8) // no frame is shorter
	switch {
	case err != nil:
		return nil, cutShort(err)
	case head[0]>>4 == 5 && string(head[1:4]) == zstdSkipMagic[1:]:
		return &zstdFrame{source: source, left: 8 + int64(binary.LittleEndian.Uint32(head[4:])), last: true}, nil
	case string(head[:4]) != zstdMagic:
		return nil, errors.New("something else follows it")
	}
	flags := int64(head[4])
	single := flags >> 5 & 1
	header := 5 + (1 - single) + [...]int64{0, 1, 2, 4}[flags&3] + [...]int64{single, 2, 4, 8}[flags>>6]
	return &zstdFrame{source: source, left: header, checksum: flags & 4}, nil
}

func (f *zstdFrame) Read(p []byte) (int, error) {
	if f.left == 0 && f.last {
		return 0, io.EOF
	} else if f.left == 0 {
		head, err := f.source.Peek(3)
		if err != nil {
			return 0, cutShort(err)
		}
		block := int64(head[0]) | int64(head[1])<<8 | int64(head[2])<<16
		if f.left = 3 + block>>3; block>>1&3 == 1 { // one byte, repeated
			f.left = 3 + 1
		}
		if f.last = block&1 == 1; f.last {
			f.left += f.checksum
		}
	}
	n, err := f.source.Read(p[:min(int64(len(p)), f.left)])
	f.left -= int64(n)
	return n, cutShort(err)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
