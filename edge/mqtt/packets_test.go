package mqtt

import (
	"encoding/hex"
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// packet gives all packets one shape, so that one test serves them all.
type packet interface {
	Decode(v Version, h Header, body []byte) error
	Append(dst []byte, v Version) []byte
}

type connect struct{ Connect }

func (p *connect) Decode(_ Version, h Header, body []byte) error { return p.Connect.Decode(h, body) }
func (p *connect) Append(dst []byte, _ Version) []byte           { return p.Connect.Append(dst) }

type ping struct{ Type Type }

func (p *ping) Decode(v Version, h Header, _ []byte) error {
	p.Type = h.Type
	return DecodePing(v, h)
}

func (p *ping) Append(dst []byte, _ Version) []byte { return AppendPing(dst, p.Type) }

func newPacket(t Type) packet {
	switch t {
	case TypeConnect:
		return &connect{}
	case TypeConnack:
		return &Connack{}
	case TypePublish:
		return &Publish{}
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		return &Ack{}
	case TypeSubscribe:
		return &Subscribe{}
	case TypeUnsubscribe:
		return &Unsubscribe{}
	case TypeSuback, TypeUnsuback:
		return &Suback{}
	case TypeDisconnect:
		return &Disconnect{}
	default:
		return &ping{}
	}
}

var errNoPacket = errors.New("not one whole packet that has a decoder")

func decode(v Version, data []byte) (packet, error) {
	h, complete, err := ParseHeader(data)
	if err != nil {
		return nil, err
	}
	if !complete || h.Size+h.Length != len(data) || h.Type == TypeAuth {
		return nil, errNoPacket
	}
	p := newPacket(h.Type)
	return p, p.Decode(v, h, data[h.Size:])
}

func reasonOf(err error) Reason {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Reason
	}
	if err != nil {
		return UnspecifiedError
	}
	return Success
}

// wire spells bytes without help from the encoder. A word is hex, or 'text for a
// string behind its length. Brackets put a one-byte length before what they hold.
func wire(spelling string) []byte {
	var data []byte
	var open []int
	for _, word := range strings.Fields(strings.NewReplacer("[", " [ ", "]", " ] ").Replace(spelling)) {
		switch word[0] {
		case '[':
			open, data = append(open, len(data)), append(data, 0)
		case ']':
			at := open[len(open)-1]
			data[at], open = byte(len(data)-at-1), open[:len(open)-1]
		case '\'':
			data = append(append(data, 0, byte(len(word)-1)), word[1:]...)
		default:
			raw, err := hex.DecodeString(word)
			if err != nil {
				panic(err)
			}
			data = append(data, raw...)
		}
	}
	return data
}

// same compares exported fields, taking nil and empty slices for equal.
func same(a, b any) bool { return sameValue(reflect.ValueOf(a), reflect.ValueOf(b)) }

func sameValue(a, b reflect.Value) bool {
	equal := true
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || sameValue(a.Elem(), b.Elem()))
	case reflect.Struct:
		for i := range a.NumField() {
			equal = equal && (!a.Type().Field(i).IsExported() || sameValue(a.Field(i), b.Field(i)))
		}
		return equal
	case reflect.Slice:
		return a.Len() == 0 && b.Len() == 0 || reflect.DeepEqual(a.Interface(), b.Interface())
	default:
		return a.Equal(b)
	}
}
