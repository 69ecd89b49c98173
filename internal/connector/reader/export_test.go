package reader

const (
	DelayMemory = delayMemory
	ShareBytes  = shareBytes
	LeastShared = leastShared
	ShareBlocks = shareBlocks
)

// Held returns how many blocks a reader's group keeps, and their size.
func Held(r *Reader) (blocks, size int) {
	for _, b := range r.Member.blocks {
		size += len(b.Data)
	}
	return len(r.Member.blocks), size
}

// Blocks returns how many blocks a reader holds.
func Blocks(r *Reader) int { return len(r.queue.free) + len(r.queue.waiting) }

// Buffered returns the memory behind the block of a reader's last step.
func Buffered(r *Reader) int { return cap(r.queue.lent.buffer) + cap(r.queue.lent.Data) }
