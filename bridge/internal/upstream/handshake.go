package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// contrastsNeeded is how often a server must hang up on one dialect and then at
// once accept a worse one, and never the reverse, for that to be no accident.
const contrastsNeeded = 8

// A Dialect is a way to speak to an upstream.
type Dialect struct {
	Version mqtt.Version `json:"version"`
	Private bool         `json:"private,omitempty"` // with Mosquitto's bridge bit
}

// A Negotiation is what has been learned about the dialects of one endpoint.
// Some servers just hang up on a dialect that they do not know, but so does a
// bad link, which must never choose the protocol.
type Negotiation struct {
	// Spoken was last accepted. Only a refusal in so many words leads below it.
	Spoken    Dialect `json:"spoken"`
	Contrasts int     `json:"contrasts,omitempty"`
	refused   int     // how many of the ladder's dialects were turned down
}

// Connect returns a connection in the best of a ladder of dialects that the
// endpoint speaks. For each try it calls open, and then greet.
func (n *Negotiation) Connect(ladder []Dialect, open func() (*Conn, error), greet func(*Conn) error) (*Conn, error) {
	for rung := n.refused; ; rung++ {
		c, err := open()
		if err != nil {
			return nil, err
		}
		c.Dialect, c.Provisional = ladder[rung], rung > n.refused
		if err = greet(c); err == nil {
			if !c.Provisional {
				n.Contrasts = 0
			}
			if !c.Provisional || n.Contrasts == contrastsNeeded {
				n.Spoken = c.Dialect
				return c, nil
			}
			_, _ = c.stream.Write(new(mqtt.Disconnect).Append(nil, c.Version)) // it only spares the will
			c.Close()
			n.Contrasts++
			rung = n.refused - 1
			continue
		}
		c.Close()
		r, _ := errors.AsType[*Refusal](err)
		switch refused := r != nil && r.Reason == mqtt.UnsupportedProtocolVersion; {
		case rung == len(ladder)-1:
			if refused {
				n.refused = 0 // the server may have been replaced
			}
			return nil, err
		case refused && !c.Provisional:
			n.refused++
		case !refused && (c.Dialect == n.Spoken || !isHangUp(err) && !errors.Is(err, ErrUnanswered)):
			return nil, err
		}
	}
}

// Handshake sends CONNECT in the Conn's dialect, and reads the answer.
func (c *Conn) Handshake(ctx context.Context, hello *mqtt.Connect, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	abort := context.AfterFunc(ctx, c.Close)
	hello.Version, hello.Bridge = c.Version, c.Private
	hello.HasUser, hello.HasPassword = hello.User != "", len(hello.Password) > 0
	err := c.exchange(hello)
	if !abort() {
		return fmt.Errorf("%w to CONNECT within %v", ErrUnanswered, timeout)
	}
	seconds := hello.KeepAlive
	if theirs := c.Connack.ServerKeepAlive; theirs != nil && *theirs > 0 {
		seconds = min(seconds, *theirs)
	}
	c.KeepAlive = time.Duration(seconds) * time.Second
	return err
}

func (c *Conn) exchange(hello *mqtt.Connect) error {
	c.lastWrite = time.Now()
	if _, err := c.stream.Write(hello.Append(nil)); err != nil {
		return fmt.Errorf("MQTT handshake: %w", err)
	}
	h, body, err := c.Read(0)
	if _, foreign := errors.AsType[*mqtt.Error](err); foreign || h.Type != 0 && h.Type != mqtt.TypeConnack {
		return errors.New("the answer to CONNECT is not MQTT; check the URL's scheme and port")
	}
	if err != nil {
		return fmt.Errorf("MQTT handshake: %w", err)
	}
	switch err := c.Connack.Decode(c.Version, h, body); {
	case err != nil && c.Version == mqtt.V5 && len(body) == 2: // an older server that has not read the version at all
		return &Refusal{In: mqtt.TypeConnack, Reason: mqtt.UnsupportedProtocolVersion}
	case err != nil:
		return fmt.Errorf("the upstream sent a bad CONNACK: %w", err)
	case c.Connack.Reason.Failed():
		return &Refusal{In: mqtt.TypeConnack, Reason: c.Connack.Reason, Detail: c.Connack.ReasonString}
	}
	return nil
}
