package transport

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/weirstream/weir/internal/wire"
)

// packetVersion is the first byte of each UDP packet.
const packetVersion = 2

const (
	maxFrame   = 1 << 20
	maxPayload = 32 << 20
	maxMessage = maxPayload + 4096
)

type frameKind byte

// A frame is its kind, a varint length and a body. A node skips kinds that it does not know.
const (
	frameHello     frameKind = iota + 1 // the sender's boot, and how long it has been connected; it shows that the receiver is accepted
	frameRefuse                         // reason, the receiver's revocation if any
	frameBye                            // the sender is stopping
	frameAck                            // says only that bytes arrived
	frameIdle                           // the sender no longer needs this session
	frameDialMe                         // asks an outbound-only node for a direct session
	framePing                           // stamp, an outbound-only node's last round trip, perhaps a report
	framePong                           // the ping's stamp, clock, a report if the ping had one
	frameMessage                        // of Send
	framePost                           // of Post
	frameData                           // a link's packet
	frameRequest                        // id, method, payload
	frameReply                          // id, failed, payload or error
	frameCancel                         // id
	frameNotice                         // topic, payload
	framePiece                          // id, kind, last, part of a large request, reply or notice
	framePieceAck                       // opens the window by one piece
	frameWelcome                        // the sender has found no other copy of the receiver
	frameDismissal                      // another copy's, signed
	frameClaim                          // to another copy of the sender

	quietFlag = 0x80 // in the kind's byte
)

type frame struct {
	kind frameKind
	body []byte
	// quiet frames need no answer. After any other, silence means trouble.
	quiet bool
}

// isWork tells the frames that make a session worth keeping.
func (k frameKind) isWork() bool { return k >= frameData && k <= framePieceAck }

func newFrame(kind frameKind, write func(w *wire.Writer)) frame {
	var w wire.Writer
	write(&w)
	return frame{kind: kind, body: w.Data}
}

func (f frame) appendTo(dst []byte) []byte {
	kind := byte(f.kind)
	if f.quiet {
		kind |= quietFlag
	}
	return append(binary.AppendUvarint(append(dst, kind), uint64(len(f.body))), f.body...)
}

func readFrame(r *bufio.Reader) (frame, error) {
	kind, err := r.ReadByte()
	if err != nil {
		return frame{}, err
	}
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return frame{}, err
	}
	if size > maxFrame {
		return frame{}, fmt.Errorf("%w: a frame of %d bytes", wire.ErrCorrupt, size)
	}
	f := frame{frameKind(kind &^ quietFlag), make([]byte, size), kind&quietFlag != 0}
	_, err = io.ReadFull(r, f.body)
	return f, err
}
