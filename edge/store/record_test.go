package store

import (
	"flag"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line may still choose another.
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func drawBytes(t *rapid.T, label string) []byte {
	// The sizes cross those at which a length takes another byte.
	size := rapid.SampledFrom([]int{0, 1, 100, 127, 128, 16_380, 20_000}).Draw(t, label)
	return slices.Repeat([]byte{rapid.Byte().Draw(t, label)}, size)
}

func drawTime(t *rapid.T, label string) Time {
	return Time(rapid.Int64Range(0, 1<<41).Draw(t, label)) * Time(time.Millisecond)
}

func drawContent(t *rapid.T) Content {
	c := Content{
		Topic: drawBytes(t, "topic"), Payload: drawBytes(t, "payload"), Properties: drawBytes(t, "properties"),
		QoS: rapid.ByteMax(2).Draw(t, "qos"), Retain: rapid.Bool().Draw(t, "retain"), Received: drawTime(t, "received"), Expires: Forever,
	}
	if rapid.Bool().Draw(t, "expires") {
		c.Expires = c.Received + drawTime(t, "lifetime")
	}
	return c
}

func TestMessagesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e codec
		var want []storedMessage
		var seq Seq
		for range rapid.IntRange(1, 5).Draw(t, "messages") {
			seq += Seq(rapid.Uint64Range(1, 1<<50).Draw(t, "gap"))
			m, id := storedMessage{seq: seq, Content: drawContent(t)}, queueID(0)
			m.Waited = time.Duration(drawTime(t, "waited"))
			m.Stamped = rapid.Bool().Draw(t, "stamped")
			recipients := map[queueID]DeliveryOptions{}
			for range rapid.IntRange(1, 30).Draw(t, "recipients") {
				id += rapid.SampledFrom([]queueID{1, 1, 1, 2, 1 << 40}).Draw(t, "step")
				recipients[id] = rapid.SampledFrom([]DeliveryOptions{{QoS: 1}, {QoS: 1}, {QoS: 2, Retain: true}, {QoS: 1, SubIDs: []uint32{1, math.MaxUint32}}}).Draw(t, "terms")
				m.ranges = extendRanges(m.ranges, id, recipients[id])
			}
			for id := range recipients {
				for _, near := range []queueID{id - 1, id, id + 1} {
					wantTerms, wanted := recipients[near]
					if options, ok := m.optionsFor(near); ok != wanted || !reflect.DeepEqual(options, wantTerms) {
						t.Fatalf("queue %d gets %v %v, want %v %v", near, ok, options, wanted, wantTerms)
					}
				}
			}
			e.writeMessage(m.seq, m.ranges, &m.Content, new(summary))
			want = append(want, m)
		}
		d := newDecoder(e.buf)
		for _, m := range want {
			var got storedMessage
			d.next()
			if d.readMessage(&got); d.kind != recordMessage || d.err != nil || len(d.body) > 0 || !reflect.DeepEqual(got, m) {
				t.Fatalf("message %d came back as %d with runs %v (%v)", m.seq, got.seq, got.ranges, d.err)
			}
		}
	})
}

func TestSessionsAndRetainedValuesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sub := rapid.Make[Subscription]().Draw(t, "subscription")
		sub.QoS %= 3
		packetID := rapid.Uint16().Draw(t, "packet id")
		want := Session{
			Identity: rapid.Make[Identity]().Draw(t, "identity"), Presence: rapid.Make[Presence]().Draw(t, "presence"),
			Subscriptions: map[string]Subscription{sub.Filter: sub}, Unreleased: map[uint16]struct{}{packetID: {}},
		}
		want.Note, want.Expiry = string(drawBytes(t, "note")), time.Duration(drawTime(t, "expiry"))
		want.ConnectedAt, want.DisconnectedAt = drawTime(t, "connected"), drawTime(t, "disconnected")
		want.GraceUntil = drawTime(t, "grace")
		if want.Will != nil {
			want.Will = &Will{Content: drawContent(t), Delay: time.Duration(drawTime(t, "delay")), Lifetime: math.MaxInt64}
			want.Will.Received, want.Will.Expires = 0, 0
		}
		value := &Retained{Content: drawContent(t), Publisher: rapid.String().Draw(t, "publisher"), Author: rapid.Make[*Author]().Draw(t, "author")}
		id := queueID(rapid.Uint64Range(1, 1<<60).Draw(t, "id"))

		var e codec
		e.write(recordIdentity, id, want.Identity.fields)
		e.write(recordPresence, id, want.Presence.fields)
		e.write(recordSubscribe, id, sub.fields)
		e.write(recordReceive, id, func(c *codec) { number(c, &packetID) })
		e.write(recordRetain, 0, value.fields)
		im := newImage()
		if err := im.apply(e.buf, 1, new(summary)); err != nil {
			t.Fatal(err)
		}
		got := im.sessions[id]
		if want.Queue = got.Queue; !reflect.DeepEqual(*got, want) || !reflect.DeepEqual(im.retained[string(value.Topic)], value) {
			t.Fatalf("got %+v, want %+v", *got, want)
		}
		cut := rapid.IntRange(1, len(e.buf)-1).Draw(t, "cut")
		im = newImage()
		if _ = im.apply(e.buf[:cut], 1, new(summary)); len(im.retained) > 0 {
			t.Fatalf("a record that was cut at byte %d was applied", cut)
		}
	})
}

func TestTimesAreNeverRoundedDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nanos := rapid.Int64Min(0).Draw(t, "nanoseconds")
		if got := fromMillis(toMillis(nanos)); got < nanos || got-nanos > 2e6 {
			t.Fatalf("%d came back as %d", nanos, got)
		}
	})
}

func TestSummaryIsBoundedAndMissesNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s summary
		firsts := rapid.SliceOfN(rapid.IntRange(1, 500), 1, 100).Draw(t, "queues")
		for i, first := range firsts {
			s.addMessage(Seq(i+1), []recipientRange{{first: queueID(first), last: queueID(first + i%3)}}, 10)
		}
		var bytes int64
		for i, sp := range s.spans {
			if bytes += sp.bytes; i > 0 && sp.first <= s.spans[i-1].last {
				t.Fatalf("spans overlap: %v", s.spans)
			}
		}
		if len(s.spans) > maxSpans || bytes != int64(10*len(firsts)) {
			t.Fatalf("%d spans of %d bytes", len(s.spans), bytes)
		}
		for i, first := range firsts {
			if !s.mayHold(queueID(first), Seq(i+1)) || !s.mayHold(queueID(first+i%3), Seq(i+1)) {
				t.Fatalf("queue %d is not in %v", first, s.spans)
			}
		}
	})
}
