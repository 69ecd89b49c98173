package task

import (
	"github.com/cespare/xxhash/v2"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/wire"
)

// FrameBytes is about how much a frame holds before compression.
const FrameBytes = 256 << 10

// FramesOf packs parts into frames of a bounded size. It always returns at least one.
func (h *Host) FramesOf(parts []operator.Part) []protocol.Frame {
	var frames []protocol.Frame
	for len(frames) == 0 || len(parts) > 0 {
		f, n := protocol.NewFrame(protocol.DataFrame), 0
		for size := 0; n < len(parts) && size < FrameBytes; n++ {
			size += parts[n].Rows.Size()
			f.Rows += parts[n].Rows.Len
			f.Horizon = max(f.Horizon, parts[n].Horizon)
		}
		f.Body = h.PackParts(parts[:n])
		frames, parts = append(frames, f), parts[n:]
	}
	return frames
}

func (h *Host) PackParts(parts []operator.Part) []byte {
	if len(parts) == 0 {
		return nil
	}
	w := wire.NewPlain(SizeOf(parts) + 64)
	w.Count(len(parts))
	for _, part := range parts {
		w.Count(part.Port)
		protocol.WriteTime(&w, part.Horizon)
		part.Rows.Encode(&w)
	}
	if h.Alone {
		return w.Data
	}
	return h.Packer.Compress(w.Data)
}

func (h *Host) UnpackParts(body []byte) ([]operator.Part, error) {
	if len(body) == 0 {
		return nil, nil
	}
	data, err := h.Packer.Unpack(body)
	if err != nil {
		return nil, err
	}
	r := wire.Reader{Data: data}
	var parts []operator.Part
	for range r.Count() {
		part := operator.Part{Port: int(r.Uint() & 0xffff), Horizon: protocol.ReadTime(&r)}
		if part.Rows, err = batch.Decode(&r); err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, r.Err()
}

func SizeOf(parts []operator.Part) int {
	size := 0
	for _, part := range parts {
		size += part.Rows.Size()
	}
	return size
}

// HashLastRow returns a short hash of the last row of some parts, the last of which has rows.
func HashLastRow(parts []operator.Part) uint64 {
	rows := parts[len(parts)-1].Rows
	var w wire.Writer
	rows.Take([]int32{int32(rows.Len - 1)}).Encode(&w)
	return xxhash.Sum64(w.Data) >> 36
}
