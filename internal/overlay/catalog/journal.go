package catalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirstream/weir/internal/atomicfile"
)

const (
	fileName    = "catalog.log"
	fileMagic   = "weir catalog\n"
	fileVersion = 1
	blockMagic  = "\xf7blk"
	blockHead   = len(blockMagic) + 8
	// minGarbage keeps a small file from being rewritten at every change.
	minGarbage = 1 << 16
)

// journal is the catalog's file: a header (magic, version, the overlay's key), then one block per change
// (magic, length, CRC-32, entries). It is rewritten when half of it is superseded.
type journal struct {
	path    string
	header  []byte
	size    int
	garbage int
	intact  bool // the file exists, lacks nothing, and ends on a whole block
	damage  string
}

func (j *journal) open(dir string, overlay []byte) ([]*entry, error) {
	j.path = filepath.Join(dir, fileName)
	j.header = slices.Concat([]byte(fileMagic), []byte{fileVersion}, overlay)
	data, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	rest, ours := bytes.CutPrefix(data, j.header)
	if !ours && len(data) >= len(j.header) && bytes.HasPrefix(data, []byte(fileMagic)) {
		if version := data[len(fileMagic)]; version > fileVersion {
			return nil, fmt.Errorf("%s has format %d, and this Weir reads up to %d: upgrade Weir", j.path, version, fileVersion)
		}
		return nil, fmt.Errorf("%s belongs to another overlay: use an empty data folder", j.path)
	}
	entries, skipped := readBlocks(rest)
	j.size, j.intact = len(data), ours && skipped == 0
	if !j.intact {
		j.damage = fmt.Sprintf("%s is damaged: %d of its %d bytes are unreadable", j.path, skipped, len(data))
	}
	return entries, nil
}

// readBlocks returns the entries of every whole block, and how many bytes belong to none.
func readBlocks(data []byte) (entries []*entry, skipped int) {
	for len(data) > 0 {
		block, length := readBlock(data)
		if length == 0 {
			length = 1
			skipped++
		}
		entries, data = append(entries, block...), data[length:]
	}
	return entries, skipped
}

func readBlock(data []byte) (entries []*entry, length int) {
	if len(data) < blockHead || !bytes.HasPrefix(data, []byte(blockMagic)) {
		return nil, 0
	}
	size, sum := binary.LittleEndian.Uint32(data[4:]), binary.LittleEndian.Uint32(data[8:])
	body := data[blockHead:]
	if uint64(size) > uint64(len(body)) || crc32.ChecksumIEEE(body[:size]) != sum {
		return nil, 0
	}
	entries, err := decode(body[:size])
	if err != nil {
		return nil, 0
	}
	return entries, blockHead + int(size)
}

func appendBlock(dst []byte, entries ...*entry) []byte {
	body := encode(entries)
	dst = binary.LittleEndian.AppendUint32(append(dst, blockMagic...), uint32(len(body)))
	return append(binary.LittleEndian.AppendUint32(dst, crc32.ChecksumIEEE(body)), body...)
}

// append stores entries as one block. The current entries are asked for only if the file needs rewriting.
func (j *journal) append(entries []*entry, current func() []*entry) error {
	if !j.intact || j.garbage > max(minGarbage, j.size/2) {
		return j.rewrite(append(current(), entries...), true)
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY, 0)
	if err != nil {
		j.intact = false
		return err
	}
	defer file.Close()
	block := appendBlock(nil, entries...)
	if _, err = file.WriteAt(block, int64(j.size)); err == nil {
		err = file.Sync()
	}
	if err != nil {
		j.intact = false
		return errors.Join(err, file.Truncate(int64(j.size)))
	}
	j.size += len(block)
	return nil
}

// rewrite gives each entry its own block, so that a damaged byte costs one record.
func (j *journal) rewrite(entries []*entry, durable bool) error {
	data := slices.Clone(j.header)
	for _, e := range entries {
		data = appendBlock(data, e)
	}
	err := atomicfile.Write(j.path, data, durable)
	j.size, j.garbage, j.intact = len(data), 0, err == nil
	return err
}
