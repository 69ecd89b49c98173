package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// version is one write of a key, or the deletion of the keys from it to end. Of two, the greater number is the newer.
type version struct {
	key, value, end []byte
	number          pebble.SeqNum
}

// salvage copies all that can be read from a damaged database, file by file, without its manifest. Pebble has no repair
// of its own, and would refuse to open, or to compact, for the sake of one bit. After a crash it is done again.
func (d *database) salvage(disk Disk, dir string) error {
	names, err := disk.List(dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	// A record is written once, so only heads and deletions must be weighed against other versions.
	heads, deletions, needed := map[string]version{}, map[string][]version{}, map[string]bool{}
	for _, name := range names {
		err := readVersions(disk, disk.PathJoin(dir, name), func(v version) {
			log, p := splitKey(v.key)
			if v.end == nil && p.seq > 0 {
				return
			}
			needed[name] = true
			v = version{bytes.Clone(v.key), bytes.Clone(v.value), bytes.Clone(v.end), v.number}
			if v.end != nil {
				deletions[string(log)] = append(deletions[string(log)], v)
			} else if v.number >= heads[string(log)].number {
				heads[string(log)] = v
			}
		})
		if err != nil {
			return err
		}
	}
	for _, name := range names {
		b := d.NewBatch()
		err := readVersions(disk, disk.PathJoin(dir, name), func(v version) {
			log, p := splitKey(v.key)
			deleted := slices.ContainsFunc(deletions[string(log)], func(by version) bool {
				return by.number > v.number && bytes.Compare(by.key, v.key) <= 0 && bytes.Compare(v.key, by.end) < 0
			})
			if v.end == nil && !deleted && (p.seq > 0 || v.number == heads[string(log)].number) {
				_ = b.Set(v.key, v.value, nil)
			}
		})
		if err == nil {
			err = d.apply(b)
		}
		if err = errors.Join(err, b.Close()); err != nil {
			return err
		}
		// Most files hold only records, and can go now, so the disk need not have room for all twice.
		if !needed[name] {
			_ = disk.Remove(disk.PathJoin(dir, name))
		}
	}
	return nil
}

// readVersions visits what can be read of a file, in no order and perhaps twice. The bytes last only for the visit.
func readVersions(disk Disk, path string, visit func(version)) error {
	isLog := strings.HasSuffix(path, ".log")
	if !isLog && !strings.HasSuffix(path, ".sst") {
		return nil
	}
	data, err := readFile(disk, path)
	if err != nil {
		return err
	}
	if isLog {
		readRecords(data, func(batch []byte) { readBatch(batch, visit) })
	} else {
		readTable(data, visit)
	}
	return nil
}

func readBatch(batch []byte, visit func(version)) {
	header, _ := batchrepr.ReadHeader(batch)
	for r, number := batchrepr.Read(batch), header.SeqNum; ; number++ {
		kind, key, value, ok, _ := r.Next()
		switch {
		case !ok:
			return
		case kind == pebble.InternalKeyKindRangeDelete:
			visit(version{key: key, end: value, number: number})
		default:
			visit(version{key: key, value: value, number: number})
		}
	}
}

// readTable reads from the front, and if it meets a bad block, from the back.
func readTable(data []byte, visit func(version)) {
	options := new(pebble.Options)
	options.EnsureDefaults()
	table, err := sstable.NewMemReader(data, options.MakeReaderOptions())
	if err != nil {
		return
	}
	defer table.Close()
	if spans, err := table.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv); err == nil && spans != nil {
		for span, _ := spans.First(); span != nil; span, _ = spans.Next() {
			visit(version{key: span.Start, end: span.End, number: span.LargestSeqNum()})
		}
		spans.Close()
	}
	for _, backwards := range []bool{false, true} {
		it, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
		if err != nil {
			return
		}
		start, step := it.First, it.Next
		if backwards {
			start, step = it.Last, it.Prev
		}
		for kv := start(); kv != nil; kv = step() {
			if value, _, err := kv.Value(nil); err == nil {
				visit(version{key: kv.K.UserKey, value: value, number: kv.SeqNum()})
			}
		}
		if errors.Join(it.Error(), it.Close()) == nil {
			return
		}
	}
}
