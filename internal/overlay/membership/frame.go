package membership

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
	frameHello      frameKind = iota + 1 // report, catalog digest
	frameRefuse                          // reason, the receiver's revocation if any
	frameBye                             // the sender is stopping
	frameAck                             // says only that bytes arrived
	frameIdle                            // the sender no longer needs this session
	frameDialMe                          // asks an outbound-only node for a direct session
	framePing                            // stamp, then from an outbound-only node its report and round trip
	framePong                            // the ping's stamp, clock, report
	frameData                            // a link's packet
	frameQuietData                       // one that needs no answer
	frameRequest                         // id, method, payload
	frameReply                           // id, failed, payload or error
	frameCancel                          // id
	frameNotice                          // topic, payload
	framePiece                           // id, kind, last, part of a large request, reply or notice
	framePieceAck                        // opens the window by one piece
	frameStream                          // far end, id, step, bytes
	frameRelay                           // the same, to be passed on
	frameGossip                          // a memberlist packet
	frameCatalog                         // digest, new records
	frameNeighbours                      // names of the sender's direct peers
	frameSponsor                         // whether the receiver is the sender's sponsor
	frameVouch                           // vouches
	frameView                            // a sponsor's view of some members
)

type frame struct {
	kind frameKind
	body []byte
}

// expectsAnswer tells the frames after which silence means trouble.
func (k frameKind) expectsAnswer() bool {
	return k != frameAck && k != framePong && k != frameQuietData && k != frameReply
}

// isWork tells the frames that make a session worth keeping.
func (k frameKind) isWork() bool { return k >= frameData && k <= frameRelay }

func newFrame(kind frameKind, write func(w *wire.Writer)) frame {
	var w wire.Writer
	write(&w)
	return frame{kind, w.Data}
}

func (f frame) appendTo(dst []byte) []byte {
	return append(binary.AppendUvarint(append(dst, byte(f.kind)), uint64(len(f.body))), f.body...)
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
	f := frame{frameKind(kind), make([]byte, size)}
	_, err = io.ReadFull(r, f.body)
	return f, err
}

func writeNames(w *wire.Writer, names []string) {
	for _, name := range names {
		w.Text(name)
	}
}

func readNames(r *wire.Reader) (names []string) {
	for len(r.Data) > 0 {
		names = append(names, r.Text())
	}
	return names
}
