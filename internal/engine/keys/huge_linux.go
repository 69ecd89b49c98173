package keys

import (
	"syscall"
	"unsafe"
)

const hugePage = 2 << 20

// useHugePages asks that a long, new slice be backed by huge pages. A large table otherwise spends much of its time
// on page faults and on misses in the address cache. It is only advice, so a refusal does not matter.
func useHugePages[T any](values []T) []T {
	start := unsafe.SliceData(values)
	if size := cap(values) * int(unsafe.Sizeof(*start)); size >= 2*hugePage {
		_ = syscall.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(start)), size), syscall.MADV_HUGEPAGE)
	}
	return values
}
