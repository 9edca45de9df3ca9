package fleet

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/limpet-mqtt/limpet/bridge"
)

// An envelope is an order and, last, an Ed25519 signature of all before it:
//
//	"limpet fleet 1\n"
//	kind       1 byte
//	serial     8 bytes, big-endian
//	node id    a length byte, then the text
//	topic      a length byte, then the text
//	body       the rest
//	signature  64 bytes
const envelopeMagic = "limpet fleet 1\n"

// envelopeBytesMax leaves room for the topic within a bridge's limit.
const envelopeBytesMax = bridge.MaxControlBytes - 1<<10

type orderKind byte

const (
	pushOrder     orderKind = 'P'
	diagnoseOrder orderKind = 'D'
)

// An order is what an operator asks of one gateway. The topic is part of the
// address, so that fleets which share a key and differ in topic stay apart.
type order struct {
	kind        orderKind
	serial      int64
	node, topic string
	body        []byte
}

var (
	errNoKey      = errors.New("this gateway has no fleet.public_key_file, so it accepts nothing")
	errUnverified = errors.New("it is not signed with a key in this gateway's fleet.public_key_file")
	errMalformed  = errors.New("it is signed, but in a form that this limpet cannot read; use the gateway's version to send it")
)

func (o order) seal(key ed25519.PrivateKey) ([]byte, error) {
	if max(len(o.node), len(o.topic)) > topicBytesMax {
		return nil, fmt.Errorf("a node id or a topic has over %d bytes", topicBytesMax)
	}
	out := append([]byte(envelopeMagic), byte(o.kind))
	out = binary.BigEndian.AppendUint64(out, uint64(o.serial))
	for _, text := range []string{o.node, o.topic} {
		out = append(append(out, byte(len(text))), text...)
	}
	out = append(out, o.body...)
	if size := len(out) + ed25519.SignatureSize; size > envelopeBytesMax {
		return nil, fmt.Errorf("it takes %d KiB compressed, and a gateway accepts %d; leave large files on the gateways", size>>10, envelopeBytesMax>>10)
	}
	return append(out, ed25519.Sign(key, out)...), nil
}

// unseal looks at no byte before the size is bounded and the signature verified.
func unseal(envelope []byte, keys []ed25519.PublicKey) (o order, _ error) {
	if len(keys) == 0 {
		return o, errNoKey
	}
	if len(envelope) < ed25519.SignatureSize || len(envelope) > envelopeBytesMax {
		return o, errUnverified
	}
	signed, signature := envelope[:len(envelope)-ed25519.SignatureSize], envelope[len(envelope)-ed25519.SignatureSize:]
	if !slices.ContainsFunc(keys, func(key ed25519.PublicKey) bool { return ed25519.Verify(key, signed, signature) }) {
		return o, errUnverified
	}
	rest, ok := bytes.CutPrefix(signed, []byte(envelopeMagic))
	if !ok || len(rest) < 9 {
		return o, errMalformed
	}
	o.kind, o.serial, rest = orderKind(rest[0]), int64(binary.BigEndian.Uint64(rest[1:])), rest[9:]
	for _, text := range []*string{&o.node, &o.topic} {
		if len(rest) == 0 || len(rest) <= int(rest[0]) {
			return order{}, errMalformed
		}
		end := 1 + int(rest[0])
		*text, rest = string(rest[1:end]), rest[end:]
	}
	o.body = rest
	return o, nil
}

// accept returns the order in an envelope, if this gateway must obey it.
func (s *Settings) accept(envelope []byte, kind orderKind, lastSerial int64) (order, error) {
	o, err := unseal(envelope, s.Keys)
	switch {
	case err != nil:
		return order{}, err
	case o.kind != kind:
		return order{}, errors.New("it is an order of another kind")
	case o.node != s.NodeID || o.topic != s.topic():
		return order{}, fmt.Errorf("it is addressed to %q on %q", o.node, o.topic)
	case o.serial <= lastSerial:
		return order{}, fmt.Errorf("its serial number %d is not above %d, which this gateway has had; check the clock where it was signed, or pass --serial", o.serial, lastSerial)
	default:
		return o, nil
	}
}

// idOf lets an operator know the answer to an envelope, even to one that the
// gateway would not open.
func idOf(envelope []byte) string { return hashOf(envelope)[:16] }
