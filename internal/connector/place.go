package connector

import (
	"hash/crc32"
	"io"
	"io/fs"
	"syscall"

	"github.com/weirstream/weir/internal/wire"
)

// FileID tells a file from the others that exist at the same time.
type FileID struct{ Device, Number uint64 }

// Identify returns what stays the same when a file is renamed. A new file may be given a deleted one's identity.
func Identify(info fs.FileInfo) FileID {
	stat := info.Sys().(*syscall.Stat_t)
	return FileID{Device: uint64(stat.Dev), Number: stat.Ino} //nolint:unconvert // its type differs by platform
}

// Write appends the identity to a stored record.
func (id FileID) Write(w *wire.Writer) {
	w.Uint(id.Device)
	w.Uint(id.Number)
}

// ReadFileID reverses [FileID.Write].
func ReadFileID(r *wire.Reader) FileID { return FileID{Device: r.Uint(), Number: r.Uint()} }

// TailSize is how many bytes before a [Place] it vouches for.
const TailSize = 1024

// Place is an offset in a file, with a checksum of the bytes before it. So it shows when a file has been rewritten,
// and is found again in a copy.
type Place struct {
	Offset int64
	Sum    uint32
}

// PlaceAfter returns the place at offset, given bytes that end there: at least TailSize of them, or all.
func PlaceAfter(offset int64, before []byte) Place {
	return Place{Offset: offset, Sum: crc32.ChecksumIEEE(before[max(0, len(before)-TailSize):])}
}

// PlaceAt reads the place at an offset. It returns io.EOF if the file is shorter.
func PlaceAt(file io.ReaderAt, offset int64) (Place, error) {
	tail := make([]byte, min(offset, TailSize))
	if n, err := file.ReadAt(tail, offset-int64(len(tail))); n < len(tail) {
		return Place{}, err
	}
	return PlaceAfter(offset, tail), nil
}

// In reports whether the file has this place.
func (p Place) In(file io.ReaderAt) bool {
	found, err := PlaceAt(file, p.Offset)
	return err == nil && found == p
}

// Write appends the place to a stored record.
func (p Place) Write(w *wire.Writer) {
	w.Int(p.Offset)
	w.Uint(uint64(p.Sum))
}

// ReadPlace reverses [Place.Write].
func ReadPlace(r *wire.Reader) Place {
	p := Place{Offset: r.Int(), Sum: uint32(r.Uint())}
	if p.Offset < 0 {
		r.Fail()
	}
	return p
}
