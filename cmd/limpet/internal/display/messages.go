package display

import (
	"fmt"
	"io"

	"github.com/limpet-mqtt/limpet/edge/admin"
)

// PayloadBytes is how much of a payload a table shows.
const PayloadBytes = 120

func payload(p *admin.Payload) string {
	data, _ := p.Bytes() // The broker encoded it.
	if p.Truncated {
		return Text(string(data)) + "…"
	}
	return Text(string(data))
}

// Message prints a message on one line.
func Message(out io.Writer, m *admin.Message) error {
	_, err := fmt.Fprintln(out, Name(m.Topic), payload(&m.Payload))
	return err
}

// Retained prints a line for each value.
func Retained(out io.Writer, values []admin.Message) {
	t := newTable(out, "TOPIC", "AGE", "SIZE", "PAYLOAD")
	defer t.end()
	for i := range values {
		m := &values[i]
		t.row(Name(m.Topic), elapsed(m.Time), size(int64(m.Size)), payload(&m.Payload))
	}
}

// DeadLetters prints a line for each.
func DeadLetters(out io.Writer, letters []admin.DeadLetter) {
	if len(letters) == 0 {
		fmt.Fprintln(out, "No dead letters.")
		return
	}
	t := newTable(out, "ID", "TOPIC", "AGE", "SIZE", "REASON", "PAYLOAD")
	defer t.end()
	for i := range letters {
		l := &letters[i]
		t.row(fmt.Sprint(l.ID), Name(l.Topic), span(l.AgeSeconds), size(int64(l.Size)), l.Reason, payload(&l.Payload))
	}
}
