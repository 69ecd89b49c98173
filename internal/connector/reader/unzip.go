package reader

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const gzipMagic = "\x1f\x8b"

// MagicSize is how many bytes always tell whether data is compressed.
const MagicSize = len(zstdMagic)

// IsZipped reports whether data starts as gzip or zstd does, and if not, whether more of it may yet.
func IsZipped(head []byte) (is, may bool) {
	for _, magic := range []string{gzipMagic, zstdMagic, zstdSkipMagic} {
		is, may = is || strings.HasPrefix(string(head), magic), may || strings.HasPrefix(magic, string(head))
	}
	return is, may && !is
}

// DamageError means that a compressed file is corrupt or cut short.
type DamageError struct{ Cause error }

func (e DamageError) Error() string {
	return fmt.Sprintf("the compressed data is damaged or cut short (%v)", e.Cause)
}

// damaged blames the data for an error of the decompressor, unless it was rewritten during the read.
func damaged(err error) error {
	if _, is := errors.AsType[DamageError](err); is || errors.Is(err, ErrRewritten) {
		return err
	}
	return DamageError{err}
}

// Unzipper inflates one gzip member or zstd frame after another. Like gzip itself, it passes over zeros that pad them.
type Unzipper struct {
	Source *bufio.Reader
	// Inside is set between the start and the end of one.
	Inside bool

	stream io.Reader
	fault  error
	gzip   gzip.Reader
	zstd   *zstd.Decoder
}

func (m *Unzipper) Read(p []byte) (int, error) {
	for !m.Inside {
		next, err := m.Source.Peek(1)
		if err != nil {
			return 0, err
		} else if next[0] == 0 {
			_, _ = m.Source.Discard(1)
			continue
		}
		m.Inside = true
		if err := m.begin(next[0]); err != nil {
			m.fault = damaged(err)
		}
	}
	if m.fault != nil {
		return 0, m.fault
	}
	n, err := m.stream.Read(p)
	if errors.Is(err, io.EOF) {
		m.Inside, err = false, nil
	} else if err != nil {
		err = damaged(err)
	}
	return n, err
}

func (m *Unzipper) begin(first byte) error {
	if m.zstd == nil && first != zstdMagic[0] && first != zstdSkipMagic[0] {
		m.stream = &m.gzip
		defer m.gzip.Multistream(false)
		return m.gzip.Reset(m.Source)
	}
	frame, err := openZstdFrame(m.Source)
	if err == nil && m.zstd == nil {
		// It then starts no goroutine, and needs no closing.
		m.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
	}
	if err != nil {
		return err
	}
	m.stream = m.zstd
	return m.zstd.Reset(frame)
}
