package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
)

var errDamaged = errors.New("the store is damaged")

func damage(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errDamaged, fmt.Errorf(format, args...))
}

// asDamage blames the files for an error, unless the system refused to read them, which may pass.
func asDamage(err error) error {
	if _, refused := errors.AsType[syscall.Errno](err); err == nil || refused && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return damage("%w", err)
}

// inspect finds the damage that Pebble would take for a crash, or for a new database, and so pass over in silence: a
// bad record in the manifest or near the end of the write-ahead log, or the loss of either file.
func inspect(disk Disk, dir string) error {
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	has := func(part string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, part) })
	}
	if has("OPTIONS-") && (!has(".log") || !has("marker.manifest.") || !has("marker.format-version.")) {
		return damage("a file is missing from %s", dir)
	}
	for _, name := range names {
		// A marker's name ends in that of the manifest which is in force.
		if _, number, found := strings.Cut(name, ".MANIFEST-"); found {
			name = "MANIFEST-" + number
		} else if !strings.HasSuffix(name, ".log") {
			continue
		}
		data, err := readFile(disk, disk.PathJoin(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // Pebble notices, unless the marker is an old one
		} else if err != nil {
			return err
		}
		if !readRecords(data, func([]byte) {}) {
			return damage("%s has a bad record", disk.PathJoin(dir, name))
		}
	}
	return nil
}

func readFile(disk Disk, path string) ([]byte, error) {
	file, err := disk.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Both files are records, cut into chunks that do not cross a block. Pebble's package record has the layout:
//
//	checksum(4) length(2) type(1) [log number(4) [synced offset(8)]] payload
const (
	blockSize    = 32 << 10
	shortHeader  = 7
	middleHeader = 11
	longHeader   = 19
	sectorSize   = 512
)

type chunk struct {
	payload     []byte
	first, last bool
	size        int
}

// readRecords visits the records that are whole, and reports whether all else in the file is what a crash leaves.
func readRecords(file []byte, visit func(record []byte)) (sound bool) {
	var record []byte
	sound, spoilt := true, false
	for at := 0; at < len(file); {
		rest := file[at:min(len(file), at-at%blockSize+blockSize)]
		c, ok := parseChunk(rest)
		switch {
		case ok:
			// Each record is synced before the next is begun, so a crash can have spoilt only the last.
			sound = sound && (!spoilt || !c.first)
			if c.first {
				record = []byte{}
			}
			if record != nil {
				record = append(record, c.payload...)
			}
			if c.last && record != nil {
				visit(record)
				record = nil
			}
			at += c.size
		case len(rest) < longHeader && isZero(rest), len(rest) == middleHeader && isZero(rest[:shortHeader-1]):
			at += len(rest) // a block's padding, or the bare header that closes a write-ahead log
		default:
			if !spoilt {
				spoilt, sound = true, unwritten(rest, at+len(rest) == len(file))
			}
			record = nil
			at++
		}
	}
	return sound
}

// parseChunk reads the chunk at the start of data.
func parseChunk(data []byte) (c chunk, ok bool) {
	header, end := chunkBounds(data)
	if header == 0 || end > len(data) || !checksumHolds(data[:end]) {
		return chunk{}, false
	}
	position := (data[6] - 1) % 4 // whole, first, middle or last
	return chunk{payload: data[header:end], first: position <= 1, last: position == 0 || position == 3, size: end}, true
}

// chunkBounds returns where a chunk's payload starts and ends, or zeros if its type is unknown.
func chunkBounds(data []byte) (header, end int) {
	if len(data) < shortHeader || data[6] < 1 || data[6] > 12 {
		return 0, 0
	}
	header = [...]int{shortHeader, middleHeader, longHeader}[(data[6]-1)/4]
	return header, header + int(binary.LittleEndian.Uint16(data[4:]))
}

func checksumHolds(chunk []byte) bool {
	sum := crc32.Checksum(chunk[6:], crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.Uint32(chunk) == (sum>>15|sum<<17)+0xa282ead8
}

// unwritten reports whether a bad chunk looks as a crash leaves one: cut off by the end of the file, or with a sector
// that was never written. A chunk whose length alone is wrong runs past the end too, but its checksum holds.
func unwritten(data []byte, endsFile bool) bool {
	if len(data) < middleHeader {
		return endsFile
	}
	_, end := chunkBounds(data)
	if end > len(data) {
		return endsFile && !checksumHolds(data) && !checksumHolds(data[:max(shortHeader, len(data)-middleHeader)])
	}
	return isZero(data[:shortHeader]) || bytes.Contains(data[:end], make([]byte, sectorSize))
}

func isZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }
