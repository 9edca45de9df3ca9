package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

func batchOf(compression string, messages ...Message) []byte {
	var w Writer
	w.Begin(compression)
	for i := range messages {
		w.Add(&messages[i])
	}
	return w.Finish()
}

func roundTrip(t *testing.T, compression string, m Message) []byte {
	t.Helper()
	m.Topic, m.Time = "a/\"t\"", time.UnixMilli(1773569700123)
	line := m.appendLine(nil)
	got, err := Decode("a/batch", batchOf(compression, m, m), 1<<20)
	if err != nil || len(got) != 2 || bytes.Count(line, []byte("\n")) != 1 || !bytes.Equal(got[1].Payload, m.Payload) {
		t.Fatalf("%s came back as %+v, %v", line, got, err)
	}
	if got[1].Payload = m.Payload; !reflect.DeepEqual(got[1], m) {
		t.Fatalf("%s came back as %+v", line, got[1])
	}
	return line
}

func TestLines(t *testing.T) {
	properties := mqtt.Properties{
		PayloadIsUTF8: true, ContentType: "a/b", ResponseTopic: "r", CorrelationData: []byte{},
		User: []mqtt.UserProperty{{Key: "k", Value: "1"}, {Key: "k", Value: "2"}},
	}
	for want, m := range map[string]Message{
		`"payload":{ "a" : 1.50, "b":"<\u00e9>" }}`: {Payload: []byte(`{ "a" : 1.50, "b":"<\u00e9>" }`)},
		`"payload":null}`:           {Payload: []byte("null")},
		`"payload_text":"1\u000a"}`: {Payload: []byte("1\n")},
		`"payload_text":" 1"}`:      {Payload: []byte(" 1")},
		`"payload_base64":"Iv8i"}`:  {Payload: []byte("\"\xff\"")},
		`"payload_text":"","clock_unset":true,"retain":true,"expiry":9}`: {Retain: true, ClockUnset: true, Expiry: 9},
		`"payload_text":"","payload_is_utf8":true,"content_type":"a/b","response_topic":"r","correlation_data":"","user_properties":[["k","1"],["k","2"]]}`: {
			Properties: properties.Append(nil),
		},
	} {
		for _, compression := range []string{Gzip, Zstd, None} {
			if got := string(roundTrip(t, compression, m)); got != `{"topic":"a/\"t\"","time":1773569700123,`+want+"\n" {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func FuzzAnyPayloadComesBack(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":"}"}]}`, "\x00", "\ufffd\u2028", strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) { roundTrip(t, None, Message{Payload: payload}) })
}

func TestBadBatchesAreRefusedWhole(t *testing.T) {
	const good = `{"topic":"a/t","time":1,"payload":1}` + "\n"
	zipped := string(batchOf(Gzip, Message{Topic: "a/t"}))
	for data, want := range map[string]string{
		good + `{"topic":"b/t","time":1,"payload":1}`:                    "line 2: its topic",
		`{"topic":"ab/t","time":1,"payload":1}`:                          "not beside or below",
		`{"topic":"a/#","time":1,"payload":1}`:                           "line 1",
		`{"topic":"a/t","payload":1}`:                                    "with topic, time",
		`{"topic":"a/t","time":1}`:                                       "one of payload",
		`{"topic":"a/t","time":1,"payload":1,"payload_text":""}`:         "one of payload",
		`{"topic":"a/t","time":1,"payload":1,"content_type":"\u0000"}`:   "line 1",
		zipped[:len(zipped)-3]:                                           "does not decompress",
		strings.Repeat(good, messagesMax+1):                              "more than 10000 messages",
		string(batchOf(Gzip, Message{Payload: make([]byte, 1<<20)})):     "expands",
		string(batchOf(Zstd, Message{Payload: make([]byte, 1<<20)})):     "expands",
		`{"user_properties":[` + strings.Repeat("[],", 200_000) + "[]]}": "user properties",
	} {
		if got, err := Decode("a/batch", []byte(data), 1<<20); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %d messages and %v, want %q", data, len(got), err, want)
		}
	}
	if MayHold("batch", "$SYS/x") || !MayHold("batch", "a/t") {
		t.Error("a batch at the top may hold any topic but the brokers' own")
	}
}

func FuzzDecode(f *testing.F) {
	for _, compression := range []string{Gzip, Zstd, None} {
		f.Add(batchOf(compression, Message{Topic: "a/t", Payload: []byte{0}, Properties: mqtt.AppendUserProperty(nil, "k", "v")}))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		messages, _ := Decode("a/batch", data, 1<<16)
		for _, m := range messages {
			if _, err := mqtt.ParseProperties(m.Properties); err != nil || !strings.HasPrefix(m.Topic, "a/") {
				t.Fatalf("%+v", m)
			}
		}
	})
}

func TestSummary(t *testing.T) {
	start := time.Date(2026, 3, 15, 10, 15, 0, 0, time.UTC)
	for want, readings := range map[string][]string{
		`"V":{"min":13.1,"mean":13.2,"max":13.30,"last":13.2},"state":{"last":"bulk"},"on":{"last":false}`: {
			`{"V":13.1,"state":"off","on":true,"captured_at":"x"}`, `{ "V" : 13.30 , "state":"bulk"}`, `{"V":13.2,"state":null,"on":false}`,
		},
		`"value":{"min":1,"mean":1.333,"max":2,"last":1}`:                                                      {"1", " 2\n", "1"},
		`"a.b":{"min":1e-7,"mean":2e-7,"max":3e-7,"last":3e-7},"l":{"last":[1]}`:                               {`{"a":{"b":1e-7},"l":[1]}`, `{"a":{"b":3e-7}}`},
		`"value":{"min":-1e308,"mean":0,"max":1e308,"last":-1e308}`:                                            {"1e308", "-1e308"},
		`"\"":{"min":9007199254740993,"mean":9007199254740993,"max":9007199254740993,"last":9007199254740993}`: {`{"\"":9007199254740993}`},
	} {
		s := &Summary{Start: start, End: start.Add(time.Minute)}
		for _, reading := range readings {
			s.Add([]byte(reading))
			saved, err := json.Marshal(s)
			if s = new(Summary); errors.Join(err, json.Unmarshal(saved, s)) != nil || !IsReading([]byte(reading)) {
				t.Fatalf("after %s: %s, %v", reading, saved, err)
			}
		}
		want = fmt.Sprintf(`{"start":"2026-03-15T10:15:00Z","end":"2026-03-15T10:16:00Z","count":%d,"values":{%s}}`, len(readings), want)
		if got := string(s.Payload()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	for _, payload := range []string{"", "on", `"1"`, "true", "[1]", "{}", "NaN", `{"V":"V"}`, `{"event":"fire","by":null}`, `{"start":1,"end":2,"count":3,"values":{}}`} {
		if IsReading([]byte(payload)) {
			t.Errorf("%q passes for a reading", payload)
		}
	}
}

func FuzzSummaryIsJSON(f *testing.F) {
	f.Add([]byte(`{"a":{"b\\":-1.5E+3},"c":[{}],"":"}"}`), []byte("1.7e308"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var s Summary
		for _, payload := range [][]byte{first, second, first} {
			if IsReading(payload) {
				s.Add(payload)
			}
		}
		if _, err := json.Marshal(&s); err != nil || !json.Valid(s.Payload()) || !json.Valid(s.Flat("x")) {
			t.Fatalf("%s, %s, %v", s.Payload(), s.Flat("x"), err)
		}
	})
}
