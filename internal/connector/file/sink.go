package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/stdio"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

const markVersion = 1

type target struct {
	format.Output
	path string
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	path := r.Required("path", "results.jsonl")
	if err := checkSinkPath(path); err != nil {
		r.Fail("path", "path: "+err.Error())
	}
	fallback := "json"
	switch extension := strings.ToLower(filepath.Ext(path)); extension {
	case ".csv", ".tsv":
		fallback = extension[1:]
	case ".gz", ".zst", ".parquet":
		r.Fail("path", fmt.Sprintf("a file sink writes plain text, not %s: end the path in .jsonl or .csv", extension))
	}
	return target{Output: format.ReadOutput(r, fallback), path: path}
}

// checkSinkPath refuses what other tools expand in a path. Taken literally, it would put rows where nobody looks.
func checkSinkPath(path string) error {
	if url := regexp.MustCompile(`^(\w[\w+.-]+)://(.*)`).FindStringSubmatch(path); url != nil {
		switch strings.ToLower(url[1]) {
		case "file":
			return fmt.Errorf("give a path, not a URL: path = '%s'", url[2])
		case "http", "https":
			return errors.New("a file sink writes to this node's disk: to post rows, write connector = 'webhook', url = '...'")
		}
		return fmt.Errorf("a file sink writes to this node's disk, not to %s://: give a local path, such as 'results/out.jsonl'", url[1])
	}
	if strings.HasPrefix(path, "~/") {
		return fmt.Errorf("~ is not expanded: write the folder out, as in '/home/me%s'", path[1:])
	}
	if field := regexp.MustCompile(`%[YymdHMSFTjs]\b|%[YymdHF][_T]|[%$]\{[^}]*\}|\{\{.*\}\}`).FindString(path); field != "" {
		return fmt.Errorf("%s is not filled in, only {node} is: give a fixed name, such as 'out.jsonl', "+
			"and have logrotate add the date with dateext", strings.TrimRight(field, "_"))
	}
	return nil
}

func (t target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	if t.path == "-" || t.path == "/dev/stdout" {
		return stdio.Target{Output: t.Output}.Open(host, schema)
	}
	encoder, path := t.Encoder(schema), host.Expand(t.path)
	if info, err := host.Files.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() && !host.Files.Confined() {
		device, err := host.Files.OpenFile(path, os.O_WRONLY)
		if err != nil {
			return nil, err
		}
		return stdio.NewSink(device, device, encoder), nil
	}
	s := &sink{files: host.Files, path: path, text: connector.TextWriter{Encoder: encoder}}
	if _, err := s.refresh(); err != nil {
		return nil, err
	}
	return s, nil
}

// sink appends to a file, exactly once. A mark is the file's identity and its end. A delivery that is tried again
// is compared with what follows its mark, and only the rest is written.
type sink struct {
	files *connector.Files
	path  string
	file  *os.File // nil until the path is opened again
	id    connector.FileID
	// text repeats rows once the file in which the delivery was begun is gone.
	text connector.TextWriter
}

// refresh makes s.file the file that is at the path now, and returns its size.
func (s *sink) refresh() (int64, error) {
	if info, err := s.files.Stat(s.path); err == nil && s.file != nil && connector.Identify(info) == s.id {
		return info.Size(), nil
	}
	s.Close()
	dir := filepath.Dir(s.path)
	if _, err := s.files.Stat(dir); connector.Absent(err) {
		if err := s.files.MakeFolder(dir); err != nil {
			return 0, err
		}
	}
	file, info, err := s.files.OpenRegular(s.path, os.O_RDWR|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return 0, err
	}
	if !lock(file) {
		err = fmt.Errorf("%s is being written by another query, or by this one's last home: give each query a file of its own, or stop that node", s.path)
	} else {
		err = s.checkHeader(file)
	}
	if err != nil {
		file.Close()
		return 0, err
	}
	// A new file's name must outlast a power cut too, and so must those of any folders made for it, now or before a crash.
	if info.Size() == 0 {
		s.files.SyncFolders(dir, (*os.File).Sync)
	}
	s.file, s.id = file, connector.Identify(info)
	return info.Size(), nil
}

// checkHeader refuses to put rows under another table's column names.
func (s *sink) checkHeader(file *os.File) error {
	const byteOrderMark = "\ufeff"
	want := bytes.TrimRight(bytes.TrimPrefix(s.text.Header(nil), []byte(byteOrderMark)), "\r\n")
	if len(want) == 0 {
		return nil
	}
	head := make([]byte, len(byteOrderMark)+len(want)+1)
	n, _ := file.ReadAt(head, 0)
	// A crash can leave part of a header, and a power cut zeros.
	head = bytes.TrimRight(bytes.TrimPrefix(head[:n], []byte(byteOrderMark)), "\x00")
	rest, whole := bytes.CutPrefix(head, want)
	if bytes.HasPrefix(want, head) || whole && (rest[0] == '\n' || rest[0] == '\r') {
		return nil
	}
	return fmt.Errorf("%s does not start with this query's header, %q: move it away, or choose another path", s.path, want)
}

func (s *sink) Mark() ([]byte, error) {
	size, err := s.refresh()
	if err != nil {
		return nil, err
	}
	end, err := connector.PlaceAt(s.file, size)
	if err != nil {
		return nil, fmt.Errorf("read the end of %s: %w", s.path, err)
	}
	w := wire.Writer{Data: []byte{markVersion}}
	s.id.Write(&w)
	end.Write(&w)
	return w.Data, nil
}

func (s *sink) Write(_ context.Context, d connector.Delivery) error {
	size, err := s.refresh()
	if err != nil {
		return err
	}
	if s.text.Begin(d) {
		s.text.Repeats = false
	}
	if !d.Again {
		return s.complete(s.file, size, d)
	}
	r := wire.Reader{Data: d.Mark}
	version, id, start := r.Byte(), connector.ReadFileID(&r), connector.ReadPlace(&r)
	if r.Err() != nil || version != markVersion {
		return fmt.Errorf("the stored position in %s is damaged, or from a newer version", s.path)
	}
	if start.In(s.file) && (id == s.id || start.Offset > 0) {
		return s.complete(s.file, start.Offset, d)
	}
	if old := s.findRotated(id, start); old != nil {
		defer old.Close()
		return s.complete(old, start.Offset, d)
	}
	// All that the new file can hold is an earlier try at this delivery. What went to the old one is written again.
	if !s.text.Repeats && (start.Offset > 0 || size == 0) {
		s.text.Repeats, s.text.Earlier = true, max(s.text.Earlier, s.text.Sent)
	}
	return s.complete(s.file, 0, d)
}

// RowsFrom counts lines.
func (s *sink) RowsFrom(mark []byte) (rows int64) {
	size, err := s.refresh()
	var start connector.Place
	if len(mark) > 0 {
		r := wire.Reader{Data: mark[1:]}
		connector.ReadFileID(&r)
		start = connector.ReadPlace(&r)
	}
	if err != nil || start.Offset > 0 && !start.In(s.file) {
		return 0
	}
	offset := max(start.Offset, int64(len(s.text.Header(nil))))
	for block := make([]byte, 1<<20); offset < size && err == nil; offset += int64(len(block)) {
		var n int
		n, err = s.file.ReadAt(block, offset)
		rows += int64(bytes.Count(block[:n], []byte{'\n'}))
	}
	return rows
}

// findRotated returns the renamed or copied file in which the delivery was begun, if there is one.
func (s *sink) findRotated(id connector.FileID, start connector.Place) *os.File {
	dir, name := filepath.Split(s.path)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	entries, _ := s.files.List(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || entry.Name() == name || info.Size() <= start.Offset {
			continue
		}
		if renamed, copied := connector.Identify(info) == id, start.Offset > 0; !renamed && !copied || !strings.HasPrefix(entry.Name(), stem) {
			continue
		}
		file, _, err := s.files.OpenRegular(filepath.Join(dir, entry.Name()), os.O_RDWR|os.O_APPEND)
		if err != nil {
			continue
		}
		if start.In(file) && lock(file) {
			return file
		}
		file.Close()
	}
	return nil
}

// complete makes sure that the file holds the delivery, from offset start.
func (s *sink) complete(file *os.File, start int64, d connector.Delivery) error {
	var head []byte
	if start == 0 {
		head = s.text.Header(nil)
	} else if !endsLine(file, start) {
		head = []byte{'\n'}
	}
	out := appender{file: file, next: start, comparing: d.Again}
	if _, err := out.write(head); err != nil {
		return err
	}
	if err := s.text.WriteRows(d, out.write); err != nil {
		return err
	}
	return file.Sync()
}

// lock reports false if another writer holds the file. A file system without locks refuses nobody.
func lock(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func endsLine(file *os.File, offset int64) bool {
	var last [1]byte
	_, err := file.ReadAt(last[:], offset-1)
	return err != nil || last[0] == '\n'
}

func (s *sink) Close() error {
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	// A program that is being started holds a copy of the file for a moment, and with it the lock.
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	return file.Close()
}

// appender appends whole lines, less those that an earlier try left in the file.
type appender struct {
	file      *os.File
	next      int64 // where the next bytes would stand
	comparing bool
}

// write returns how many bytes at the end of text a fault has kept out of the file.
func (a *appender) write(text []byte) (left int, err error) {
	if a.comparing {
		rest, err := a.missing(text)
		if err != nil {
			return len(text), err
		}
		text = rest
	}
	if len(text) == 0 {
		return 0, nil
	}
	n, err := a.file.Write(text)
	return len(text) - n, err
}

// missing returns what must be appended for the file to hold text.
func (a *appender) missing(text []byte) ([]byte, error) {
	held := make([]byte, len(text))
	n, err := a.file.ReadAt(held, a.next)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	same := 0
	for same < n && held[same] == text[same] {
		same++
	}
	a.next += int64(same)
	if a.comparing = same == len(text); same == n {
		return text[same:], nil
	}
	// The rest is not ours. It stays, and the line that it cut short starts again after it.
	text = text[bytes.LastIndexByte(text[:same], '\n')+1:]
	info, err := a.file.Stat()
	if err == nil && !endsLine(a.file, info.Size()) {
		text = append([]byte{'\n'}, text...)
	}
	return text, err
}
