// Package backup is the format of the file from which an overlay's admin can be made again.
//
// A file is a line that names the format and its version, the fields of a Backup, and the SHA-256 of all that.
package backup

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	magic   = "weir backup\n"
	version = 1
)

var errDamaged = errors.New("the backup is damaged or cut short: use another copy")

// Backup is what an admin node holds for the whole overlay.
type Backup struct {
	// Node is the name of the admin that made it.
	Node    string
	Made    time.Time
	Overlay ed25519.PublicKey
	// Authority is the seed of the authority's private key.
	Authority []byte
	// Records is the catalog, as nodes exchange it.
	Records []byte
	// Tables has the lookup tables that the records name, by hash.
	Tables map[string][]byte
}

// Encode returns the file's content.
func (b *Backup) Encode() []byte {
	w := wire.Writer{Data: append([]byte(magic), version)}
	w.Text(b.Node)
	w.Int(b.Made.UnixMicro())
	w.Bytes(b.Overlay)
	w.Bytes(b.Authority)
	w.Bytes(b.Records)
	w.Count(len(b.Tables))
	for _, hash := range slices.Sorted(maps.Keys(b.Tables)) {
		w.Text(hash)
		w.Bytes(b.Tables[hash])
	}
	sum := sha256.Sum256(w.Data)
	return append(w.Data, sum[:]...)
}

// Read reverses Encode. It reads no further than the first line of anything else.
func Read(from io.Reader) (*Backup, error) {
	head, err := io.ReadAll(io.LimitReader(from, int64(len(magic)+1)))
	switch {
	case err != nil:
		return nil, err
	case len(head) <= len(magic) && bytes.HasPrefix([]byte(magic), head):
		return nil, errDamaged
	case !bytes.HasPrefix(head, []byte(magic)):
		return nil, errors.New("that is not a file from weir backup, or its start is damaged")
	}
	data, err := io.ReadAll(io.MultiReader(bytes.NewReader(head), from))
	if err != nil {
		return nil, err
	}
	end := max(len(data)-sha256.Size, len(head))
	if sum := sha256.Sum256(data[:end]); !bytes.Equal(sum[:], data[end:]) {
		return nil, errDamaged
	}
	if found := head[len(magic)]; found != version {
		return nil, fmt.Errorf("the backup has format %d, and this Weir reads %d: upgrade Weir", found, version)
	}
	r := wire.Reader{Data: data[len(head):end]}
	b := &Backup{Node: r.Text(), Made: time.UnixMicro(r.Int()).UTC(), Overlay: r.Bytes(), Authority: r.Bytes(), Records: r.Bytes(), Tables: map[string][]byte{}}
	for range r.Count() {
		hash := r.Text()
		b.Tables[hash] = r.Bytes()
	}
	if r.Err() != nil || len(b.Overlay) != ed25519.PublicKeySize || len(b.Authority) != ed25519.SeedSize {
		return nil, errDamaged
	}
	return b, nil
}
