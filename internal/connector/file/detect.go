package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
)

const (
	// mostSampled is how many of a pattern's files are looked at if the columns are declared.
	mostSampled = 16
	// Endless input has its columns detected from this many of its files at most, and this many bytes in all.
	mostSurveyed  = 64
	surveyedBytes = 64 << 20
)

// Detect shows a detector the files that match a pattern.
func Detect(ctx context.Context, d *reader.Detector, files *connector.Files, pattern string) error {
	s := d.Declared
	found, err := findFiles(files, pattern)
	if err != nil && (!s.Endless || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	most := len(found)
	if len(s.Columns) > 0 {
		most = min(most, mostSampled)
	} else if s.Endless {
		most = min(most, mostSurveyed)
	}
	for i := range most {
		path := found[i*(len(found)-1)/max(1, most-1)].path
		c, err := openContent(files, path)
		if err != nil && s.Endless && !errors.Is(err, connector.ErrNotAllowed) {
			continue // it is waited for
		} else if err != nil {
			return err
		}
		err = lookAtFile(ctx, d, path, c, surveyedBytes/int64(most))
		if c.close(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// Size returns the bytes of the files that match a pattern, as far as they can be found.
func Size(files *connector.Files, pattern string) (size int64) {
	found, _ := findFiles(files, pattern)
	for _, e := range found {
		size += e.info.Size()
	}
	return size
}

// lookAtFile surveys all of a finite file, and up to share bytes of a followed one.
func lookAtFile(ctx context.Context, d *reader.Detector, path string, c *content, share int64) error {
	c.growing = d.Declared.Endless
	if err := d.Settle(path, c); err != nil || d.Surveyor == nil {
		return err
	}
	content := io.ReaderAt(c)
	if d.Surveyor.Found.Partial = c.growing; c.growing {
		content = reader.UpToEnd{ReaderAt: c, End: share}
	}
	err := d.Surveyor.Read(ctx, path, content)
	if _, damaged := errors.AsType[reader.DamageError](err); c.growing && (damaged || isMoved(err)) {
		return nil // the reader reports it
	}
	return err
}
