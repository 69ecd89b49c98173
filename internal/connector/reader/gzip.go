package reader

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// GzipMagic starts all gzip data.
const GzipMagic = "\x1f\x8b"

// DamageError means that a compressed file is corrupt or cut short.
type DamageError struct{ Cause error }

func (e DamageError) Error() string {
	return fmt.Sprintf("the gzip data is damaged or cut short (%v)", e.Cause)
}

// damaged blames the data for an error of the decompressor, unless it was rewritten during the read.
func damaged(err error) error {
	if _, is := errors.AsType[DamageError](err); is || errors.Is(err, ErrRewritten) {
		return err
	}
	return DamageError{err}
}

// GzipReader inflates one gzip member after another. Like gzip itself, it passes over zeros that pad them.
type GzipReader struct {
	Source *bufio.Reader
	stream gzip.Reader
	Inside bool
}

func (m *GzipReader) Read(p []byte) (int, error) {
	for !m.Inside {
		next, err := m.Source.Peek(1)
		if err != nil {
			return 0, err
		} else if next[0] == 0 {
			_, _ = m.Source.Discard(1)
			continue
		}
		m.Inside = true
		if err := m.stream.Reset(m.Source); err != nil {
			return 0, damaged(err)
		}
		m.stream.Multistream(false)
	}
	n, err := m.stream.Read(p)
	if errors.Is(err, io.EOF) {
		m.Inside, err = false, nil
	} else if err != nil {
		err = damaged(err)
	}
	return n, err
}
