package wire

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// MaxUnpacked is the most that one packed message may hold.
const MaxUnpacked = 1 << 30

// The first byte of a packed message.
const (
	packedPlain = 0
	packedZstd  = 1
)

// minCompressible is the size under which zstd's framing costs more than it saves.
const minCompressible = 96

// Packer compresses messages. It is safe for concurrent use, and takes no memory until it is used.
type Packer struct {
	encoder func() (*zstd.Encoder, error)
	decoder func() (*zstd.Decoder, error)
}

// NewPacker returns a packer, which a node's tasks share.
func NewPacker() *Packer {
	return &Packer{
		encoder: sync.OnceValues(func() (*zstd.Encoder, error) {
			// Without entropy coding of all literals, ids and other base64-like text stay uncompressed.
			return zstd.NewWriter(nil, zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false),
				zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<18), zstd.WithEncoderConcurrency(2),
				zstd.WithLowerEncoderMem(true))
		}),
		decoder: sync.OnceValues(func() (*zstd.Decoder, error) {
			return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxUnpacked), zstd.WithDecoderConcurrency(2))
		}),
	}
}

// Pack returns data compressed, or as it is where that is shorter.
func (p *Packer) Pack(data []byte) []byte { return p.Compress(Plain(data)) }

// Compress returns a plain message compressed, or itself where that is shorter.
func (p *Packer) Compress(plain []byte) []byte {
	data := plain[1:]
	if len(data) < minCompressible {
		return plain
	}
	encoder, err := p.encoder()
	if err != nil {
		panic(err) // the options are constants
	}
	packed := encoder.EncodeAll(data, append(make([]byte, 0, len(data)/2), packedZstd))
	if len(packed) > len(data) {
		return plain
	}
	return packed
}

// Plain returns data as a packed message without compressing it, for one that will not leave the node.
func Plain(data []byte) []byte { return append(NewPlain(len(data)).Data, data...) }

// NewPlain returns a writer, with room for size bytes, whose Data is a plain message.
func NewPlain(size int) Writer { return Writer{Data: append(make([]byte, 0, 1+size), packedPlain)} }

// Unpack reverses Pack or Plain.
func (p *Packer) Unpack(packed []byte) ([]byte, error) {
	if len(packed) == 0 || packed[0] > packedZstd {
		return nil, fmt.Errorf("%w: unknown compression", ErrCorrupt)
	}
	if packed[0] == packedPlain {
		return packed[1:], nil
	}
	decoder, err := p.decoder()
	if err != nil {
		return nil, err
	}
	data, err := decoder.DecodeAll(packed[1:], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return data, nil
}
