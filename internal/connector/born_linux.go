package connector

import (
	"time"

	"golang.org/x/sys/unix"
)

// Born returns when a file was made, or the zero time if that is not known.
func (f *Files) Born(path string) time.Time {
	file, _, err := f.Open(path)
	if err != nil {
		return time.Time{}
	}
	defer file.Close()
	var stat unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
