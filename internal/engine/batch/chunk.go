package batch

// Chunk is a run of input from one reader, before any query has seen it. It is valid until the reader is asked for the
// next, so an operator copies what it keeps.
type Chunk struct {
	// Rows has the source's declared columns. One that no query needs may be left with no values.
	Rows *Batch
	// Watermarks has, for each row, its reader's watermark as it stood before that row. It is empty when the source has
	// no WATERMARK clause.
	Watermarks []int64
	// Origin names the file, topic or socket.
	Origin string
	// Lines has each row's line in the origin, from 1. It is empty where input has no lines.
	Lines   []int64
	Rejects []Reject
}

// Reject is a piece of input that did not become a row.
type Reject struct {
	// Origin, if not empty, stands in for the chunk's: it is the topic of one message.
	Origin string
	Line   int64
	Reason string
	// Text is the input, cut short if it is long.
	Text string
}
