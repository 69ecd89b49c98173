package identity

import (
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

// SealOverhead is how much longer a sealed message is than the plain one.
const SealOverhead = chacha20poly1305.NonceSizeX + chacha20poly1305.Overhead

var errSeal = errors.New("the message was altered, or sealed by another node")

// Pair seals messages that only one other node can open, and opens that node's. Each direction has its own key.
// The cipher is XChaCha20-Poly1305, whose random nonces stay safe for as many messages as a node can ever send.
type Pair struct{ out, in cipher.AEAD }

// Pair agrees keys with the holder of the given keys, without talking to it.
func (id *Identity) Pair(theirs Keys) (*Pair, error) {
	public, err := ecdh.X25519().NewPublicKey(theirs.Exchange)
	if err != nil {
		return nil, err
	}
	secret, err := id.exchange.ECDH(public)
	if err != nil {
		return nil, err
	}
	direction := func(from, to []byte) (cipher.AEAD, error) {
		key, err := hkdf.Key(sha256.New, secret, id.overlay, "weir 1 seal"+string(from)+string(to), chacha20poly1305.KeySize)
		if err != nil {
			return nil, err
		}
		return chacha20poly1305.NewX(key)
	}
	own := id.exchange.PublicKey().Bytes()
	out, outErr := direction(own, theirs.Exchange)
	in, inErr := direction(theirs.Exchange, own)
	return &Pair{out, in}, errors.Join(outErr, inErr)
}

// Seal appends plain, sealed for one use, to dst.
func (p *Pair) Seal(dst []byte, use byte, plain []byte) []byte {
	var nonce [chacha20poly1305.NonceSizeX]byte
	rand.Read(nonce[:])
	return p.out.Seal(append(dst, nonce[:]...), nonce[:], plain, []byte{use})
}

// Open reverses the other node's Seal.
func (p *Pair) Open(use byte, sealed []byte) ([]byte, error) {
	if len(sealed) < SealOverhead {
		return nil, errSeal
	}
	plain, err := p.in.Open(nil, sealed[:chacha20poly1305.NonceSizeX], sealed[chacha20poly1305.NonceSizeX:], []byte{use})
	if err != nil {
		return nil, errSeal
	}
	return plain, nil
}
