// Package batch makes one message of many, and many of one.
//
// A batch is lossless: JSON Lines, compressed as one standard stream. A summary
// keeps the least, mean, greatest and last value of each field.
package batch

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// The ways to compress a batch. A reader tells them by their first bytes.
const (
	Gzip = "gzip"
	Zstd = "zstd"
	None = "none"
)

const (
	// messagesMax is the most that a batch may hold.
	messagesMax       = 10_000
	userPropertiesMax = 1 << 16
	// zstdWindowMax is what RFC 8878 asks every decoder to take.
	zstdWindowMax = 8 << 20
)

// A Message is one line of a batch.
type Message struct {
	Topic      string
	Time       time.Time
	ClockUnset bool
	Payload    []byte
	Retain     bool
	Expiry     uint32 // seconds left, or 0
	Properties []byte // as in mqtt.Publish
}

// line is the format. appendLine writes the first keys itself, as the encoder
// would respell a payload.
type line struct {
	Topic   string          `json:"topic"`
	Time    *int64          `json:"time"`
	Payload json.RawMessage `json:"payload"`
	Text    *string         `json:"payload_text"`
	Base64  *[]byte         `json:"payload_base64"`
	extras
}

type extras struct {
	ClockUnset      bool        `json:"clock_unset,omitempty"`
	Retain          bool        `json:"retain,omitempty"`
	Expiry          uint32      `json:"expiry,omitempty"`
	IsUTF8          bool        `json:"payload_is_utf8,omitempty"`
	ContentType     string      `json:"content_type,omitempty"`
	ResponseTopic   string      `json:"response_topic,omitempty"`
	CorrelationData []byte      `json:"correlation_data,omitzero"`
	User            [][2]string `json:"user_properties,omitempty"`
}

func (m *Message) appendLine(dst []byte) []byte {
	dst = telemetry.AppendString(append(dst, `{"topic":`...), m.Topic)
	dst = strconv.AppendInt(append(dst, `,"time":`...), m.Time.UnixMilli(), 10)
	switch p := m.Payload; {
	case len(p) > 0 && len(telemetry.JSONValue(p)) == len(p) && !bytes.ContainsAny(p, "\r\n") && shallow(p):
		dst = append(append(dst, `,"payload":`...), p...)
	case utf8.Valid(p) && !bytes.ContainsFunc(p, isBinary):
		dst = telemetry.AppendString(append(dst, `,"payload_text":`...), string(p))
	default:
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"payload_base64":"`...), p), '"')
	}
	if !m.ClockUnset && !m.Retain && m.Expiry == 0 && len(m.Properties) == 0 {
		return append(dst, "}\n"...)
	}
	p, _ := mqtt.ParseProperties(m.Properties) // the broker has checked them
	more := extras{m.ClockUnset, m.Retain, m.Expiry, p.PayloadIsUTF8, p.ContentType, p.ResponseTopic, p.CorrelationData, nil}
	for _, user := range p.User {
		more.User = append(more.User, [2]string{user.Key, user.Value})
	}
	object, _ := json.Marshal(more) // these types always encode
	if len(object) > len("{}") {
		dst = append(dst, ',')
	}
	return append(append(dst, object[1:]...), '\n')
}

func isBinary(r rune) bool { return r < ' ' && r != '\t' && r != '\r' && r != '\n' }

// shallow reports whether a JSON value is sure to leave its line within the
// nesting that parsers take, which for jq is 256.
func shallow(value []byte) bool {
	depth := 0
	for _, c := range value {
		switch c {
		case '{', '[':
			depth++
			if depth > 100 {
				return false
			}
		case '}', ']':
			depth = max(depth-1, 0)
		}
	}
	return true
}

// A Writer makes one batch after another. Its zero value is ready, and holds no
// compressor; each of those takes a megabyte or more.
type Writer struct {
	gzip   *gzip.Writer
	zstd   *zstd.Encoder
	stream io.Writer // one of those, or out
	line   []byte
	out    bytes.Buffer
}

// Begin starts a batch.
func (w *Writer) Begin(compression string) {
	w.out.Reset()
	w.stream = &w.out
	switch compression {
	case Gzip:
		if w.gzip == nil {
			w.gzip, _ = gzip.NewWriterLevel(nil, gzip.BestCompression) // the level is valid
		}
		w.gzip.Reset(&w.out)
		w.stream = w.gzip
	case Zstd:
		if w.zstd == nil {
			w.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(256<<10),
				zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true)) // so are these options
		}
		w.zstd.Reset(&w.out)
		w.stream = w.zstd
	}
}

// Add appends a message.
func (w *Writer) Add(m *Message) {
	w.line = m.appendLine(w.line[:0])
	_, _ = w.stream.Write(w.line) // a buffer takes everything
}

// Finish returns the batch.
func (w *Writer) Finish() []byte {
	if compressor, ok := w.stream.(io.Closer); ok {
		compressor.Close()
	}
	return bytes.Clone(w.out.Bytes())
}

// Decode returns all the messages of a batch that arrived on a topic, or none.
// Their topics must lie beside or below that one, so that a batch is no way
// around an access rule, and their lines may have bytesMax in all.
func Decode(batchTopic string, data []byte, bytesMax int64) ([]Message, error) {
	lines, err := decompress(data, bytesMax)
	if err != nil {
		return nil, err
	}
	var messages []Message
	number := 0
	for text := range bytes.Lines(lines) {
		number++
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		if len(messages) == messagesMax {
			return nil, fmt.Errorf("%w: it has more than %d messages", ErrTooLarge, messagesMax)
		}
		m, err := decodeLine(text)
		if err == nil && !MayHold(batchTopic, m.Topic) {
			err = fmt.Errorf("its topic %.100q is not beside or below the batch's", m.Topic)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// ErrTooLarge is wrapped by the error for a batch that is past a limit.
var ErrTooLarge = errors.New("too large")

// MayHold reports whether a batch on one topic may have a message for another.
func MayHold(batchTopic, name string) bool {
	parent := batchTopic[:strings.LastIndexByte(batchTopic, '/')+1]
	return strings.HasPrefix(name, parent) && (parent != "" || !strings.HasPrefix(name, "$"))
}

func decompress(data []byte, bytesMax int64) (lines []byte, err error) {
	var stream io.Reader = bytes.NewReader(data)
	switch {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		stream, err = gzip.NewReader(stream)
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		r, _ := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindowMax)) // the options are valid
		defer r.Close()
		stream = r
	}
	if err == nil {
		lines, err = io.ReadAll(io.LimitReader(stream, bytesMax+1))
	}
	if err != nil {
		return nil, fmt.Errorf("it does not decompress: %w", err)
	}
	if int64(len(lines)) > bytesMax {
		return nil, fmt.Errorf("%w: it expands to more than %d bytes", ErrTooLarge, bytesMax)
	}
	return lines, nil
}

func decodeLine(text []byte) (m Message, err error) {
	object := telemetry.JSONValue(text)
	payloads := 0
	for name, value := range telemetry.Members(object) {
		switch strings.ToLower(string(name)) { // as the decoder matches them
		case "payload", "payload_text", "payload_base64":
			payloads++
		default:
			if bytes.HasPrefix(value, []byte("[")) && bytes.Count(value, []byte(",")) > 2*userPropertiesMax {
				return m, fmt.Errorf("%w: it has more than %d user properties", ErrTooLarge, userPropertiesMax)
			}
		}
	}
	var l line
	if err := json.Unmarshal(object, &l); err != nil || payloads != 1 || l.Time == nil {
		return m, errors.New("it is not a JSON object with topic, time and one of payload, payload_text and payload_base64")
	}
	m = Message{Topic: l.Topic, Time: time.UnixMilli(*l.Time), ClockUnset: l.ClockUnset, Payload: l.Payload, Retain: l.Retain, Expiry: l.Expiry}
	if l.Text != nil {
		m.Payload = []byte(*l.Text)
	} else if l.Base64 != nil {
		m.Payload = *l.Base64
	}
	p := mqtt.Properties{PayloadIsUTF8: l.IsUTF8, ContentType: l.ContentType, ResponseTopic: l.ResponseTopic, CorrelationData: l.CorrelationData}
	longest := max(len(p.ContentType), len(p.ResponseTopic), len(p.CorrelationData))
	for _, pair := range l.User {
		p.User = append(p.User, mqtt.UserProperty{Key: pair[0], Value: pair[1]})
		longest = max(longest, len(pair[0]), len(pair[1]))
	}
	if longest > mqtt.MaxStringBytes {
		return m, fmt.Errorf("a property has more than %d bytes", mqtt.MaxStringBytes)
	}
	m.Properties = p.Append(nil)
	_, err = mqtt.ParseProperties(m.Properties)
	return m, cmp.Or(topic.CheckName(m.Topic), err)
}
