package socket

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/format"
)

// framer cuts one TCP connection into messages.
type framer struct {
	*feed
	// skip is how much more of a frame that was too long is to be dropped; skipLine says that it ends at a newline.
	skip     int
	skipLine bool
	// A table's header is put before each of its messages.
	// If a later one has replaced it, that follows.
	layout        *format.Layout
	header, later []byte
}

// split returns the whole messages in data, and the bytes that they took. final says that no more will come. A frame
// that is too long is cut to just over the limit, so that it is rejected as any other long line is.
func (f *framer) split(data []byte, final bool) (messages [][]byte, used int, err error) {
	if f.framing == "" && f.Format.Delimited() {
		return f.splitTable(data, final)
	}
	for used < len(data) {
		message, n, err := f.next(data[used:], final)
		if n == 0 || err != nil {
			return messages, used, err
		}
		if used += n; len(message) > 0 {
			messages = append(messages, message)
		}
	}
	return messages, used, nil
}

func (f *framer) next(data []byte, final bool) (message []byte, used int, err error) {
	if f.skip > 0 {
		used = min(f.skip, len(data))
		f.skip -= used
		return nil, used, nil
	}
	syslog := f.Format.Name() == "syslog"
	if !f.skipLine && (f.framing == "octet_counting" || f.framing == "" && syslog) {
		size, start := octetCount(data)
		// RFC 6587 tells the two framings apart by the first byte. The < is asked for too, since a line may start with a date.
		counted := start > 0 && (f.framing != "" || start < len(data) && data[start] == '<')
		switch {
		case counted:
			return f.counted(data, size, start, final)
		case f.framing == "":
		case data[0] == '\n' || data[0] == '\r':
			return nil, 1, nil
		case len(data) > maxCountDigits || final:
			return nil, 0, errors.New("a frame does not start with its length and a space")
		default:
			return nil, 0, nil
		}
	}
	end := bytes.IndexByte(data, '\n')
	if syslog {
		end = bytes.IndexAny(data, "\n\x00")
	}
	skipped := f.skipLine
	switch {
	case end >= 0:
		message, used, f.skipLine = data[:end], end+1, false
	case final || skipped || len(data) > format.MaxRecord+1:
		message, used, f.skipLine = data, len(data), true
	}
	if skipped {
		return nil, used, nil
	}
	return message, used, nil
}

func (f *framer) counted(data []byte, size, start int, final bool) (message []byte, used int, err error) {
	kept := min(size, format.MaxRecord+2)
	if len(data) >= start+kept {
		f.skip = size - kept
		return data[start : start+kept], start + kept, nil
	} else if final {
		return nil, 0, errors.New("it ended inside a frame")
	}
	return nil, 0, nil
}

const maxCountDigits = 9

// octetCount reads "123 ", and returns the number and where the frame starts, or 0.
func octetCount(data []byte) (size, start int) {
	for i, c := range data[:min(len(data), maxCountDigits+1)] {
		if c == ' ' && i > 0 {
			return size, i + 1
		} else if c < '0' || c > '9' {
			break
		}
		size = 10*size + int(c-'0')
	}
	return 0, 0
}

func (f *framer) splitTable(data []byte, final bool) (messages [][]byte, used int, err error) {
	layout, start := f.layout, 0
	if layout == nil {
		if layout, err = f.Format.Begin(data, final, f.Columns); errors.Is(err, format.ErrShort) || len(data) == 0 {
			return nil, 0, nil
		} else if err != nil {
			return nil, 0, err
		}
		start = int(layout.Offset)
	}
	n := f.Format.Cut(layout, data[start:], final)
	if n == 0 && len(data)-start >= format.MaxBuffer {
		return nil, 0, errors.New("a record is too long")
	} else if n == 0 {
		return nil, 0, nil
	}
	if f.layout == nil {
		f.layout, f.header = layout, bytes.Clone(data[:start])
	}
	message := slices.Concat(f.header, f.later, data[start:start+n])
	var later []byte
	if f.layout, later = f.Format.LaterHeader(f.layout, data[start:start+n]); later != nil && f.layout.Encoding == "" {
		f.later = append(later, '\n')
	}
	return [][]byte{message}, start + n, nil
}
