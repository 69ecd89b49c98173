package catalog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"github.com/weirstream/weir/internal/wire"
)

type key struct{ kind, name string }

// entry is a record as it is stored and sent.
type entry struct {
	Record
	author    string // a node id
	deleted   bool
	signature []byte
	mark      Mark // when this catalog got it
}

func newEntry(c Change, version uint64, author string) *entry {
	return &entry{Record: Record{c.Kind, c.Name, bytes.Clone(c.Value), version}, author: author, deleted: c.Value == nil}
}

func (e *entry) key() key { return key{e.Kind, e.Name} }

// size is about the length of the encoding.
func (e *entry) size() int { return len(e.Kind) + len(e.Name) + len(e.Value) + 100 }

// beats orders entries. The signature breaks the tie when a node restored from a backup uses a version again.
func (e *entry) beats(old *entry) bool {
	return old == nil || cmp.Or(cmp.Compare(e.Version, old.Version), cmp.Compare(e.author, old.author),
		bytes.Compare(e.signature, old.signature)) > 0
}

func (e *entry) fingerprint() Digest {
	sum := sha256.Sum256(e.signature)
	return Digest(binary.LittleEndian.Uint64(sum[:]))
}

func (e *entry) signed() []byte {
	var w wire.Writer
	w.Text(e.Kind)
	w.Text(e.Name)
	w.Uint(e.Version)
	w.Text(e.author)
	w.Bool(e.deleted)
	w.Bytes(e.Value)
	return w.Data
}

// encode lays entries end to end, so no entries take no bytes.
func encode(entries []*entry) []byte {
	var w wire.Writer
	for _, e := range entries {
		w.Data = append(w.Data, e.signed()...)
		w.Bytes(e.signature)
	}
	return w.Data
}

func decode(data []byte) ([]*entry, error) {
	var entries []*entry
	r := wire.Reader{Data: data}
	for len(r.Data) > 0 {
		e := &entry{Record: Record{Kind: r.Text(), Name: r.Text(), Version: r.Uint()}, author: r.Text(), deleted: r.Bool()}
		e.Value, e.signature = bytes.Clone(r.Bytes()), bytes.Clone(r.Bytes())
		entries = append(entries, e)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return entries, nil
}
