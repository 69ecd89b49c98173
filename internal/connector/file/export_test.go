package file

import (
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
)

const (
	Linger     = linger
	SettleTime = settleTime
	StampLag   = stampLag
	MaxOpen    = maxOpen
)

// Counts returns how many files a reader knows, and how many it has open.
func Counts(r *reader.Reader) (known, open int) {
	in := r.Input.(*input)
	return len(in.files), len(in.open)
}

// Survey has a reader take a full look now.
func Survey(r *reader.Reader) { r.Input.(*input).survey(time.Now(), false) }

// PutOffSurvey keeps a reader from taking a full look for a while.
func PutOffSurvey(r *reader.Reader, d time.Duration) {
	w := r.Input.(*input)
	w.looked = time.Now().Add(d)
	w.plan()
}

// AnnounceWrite has a reader read its first file.
func AnnounceWrite(r *reader.Reader) { r.Input.(*input).files[0].ready = true }

// Announced reports whether the system announces changes, and whether it has announced a write.
func Announced(r *reader.Reader) (reliable, written bool) {
	watch := r.Input.(*input).watch
	files, _, _ := watch.take()
	return watch.reliable, len(files) > 0
}
