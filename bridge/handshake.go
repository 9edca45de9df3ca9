package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// controlBytesMax bounds a packet other than PUBLISH.
const controlBytesMax = 128 << 10

// A negotiation is what has been learned about the dialects that one endpoint speaks.
type negotiation struct {
	refused  int  // how many of the plan's dialects it has turned down in so many words
	accepted bool // it has accepted the next one
	hangUps  int  // on that one, in a row

	// What it has refused in a will. It could announce that only after accepting one.
	noRetain, onlyQoS0 bool
}

// A connection is a wire on which the upstream has accepted a CONNECT.
type connection struct {
	*wire
	dialect dialect
	connack mqtt.Connack
}

// connect opens a connection in the best dialect that the endpoint speaks. It
// uses w, if that is not nil, for the first try.
func (u *uplink) connect(ctx context.Context, index int, w *wire) (*connection, error) {
	e, known, ladder := &u.plan.endpoints[index], &u.negotiations[index], u.plan.dialects()
	for rung := known.refused; ; rung, w = rung+1, nil {
		var err error
		if w == nil {
			if w, err = u.dial(ctx, e); err != nil {
				return nil, err
			}
		}
		c := &connection{wire: w, dialect: ladder[rung]}
		if err = u.greet(ctx, c, e, known); err == nil {
			if rung == known.refused {
				known.accepted, known.hangUps = true, 0
			}
			return c, nil
		}
		w.close()
		known.noteLimits(err)
		if rung == len(ladder)-1 && refusesDialect(err) {
			*known = negotiation{} // the server may have been replaced: start over
		}
		if rung == len(ladder)-1 || !known.stepDown(rung, err) || !sleep(ctx, u.plan.preset.reconnectGap) {
			return nil, err
		}
	}
}

func refusesDialect(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.reason == mqtt.UnsupportedProtocolVersion
}

// noteLimits makes the next will one that the endpoint can take.
func (n *negotiation) noteLimits(err error) {
	if r, ok := errors.AsType[*refusal](err); ok {
		n.noRetain = n.noRetain || r.reason == mqtt.RetainNotSupported
		n.onlyQoS0 = n.onlyQoS0 || r.reason == mqtt.QoSNotSupported
	}
}

// stepDown decides whether a failure is a reason to offer the next dialect.
func (n *negotiation) stepDown(rung int, err error) bool {
	if refusesDialect(err) {
		if rung == n.refused {
			*n = negotiation{refused: rung + 1}
		}
		return true
	}
	// Some servers just hang up on a version that they do not know, but so does
	// a bad link. That is a reason to try, and never one to remember.
	if !isHangUp(err) && !errors.Is(err, errUnanswered) || n.accepted {
		return false
	}
	if rung == n.refused {
		n.hangUps++
	}
	return n.hangUps%2 == 0
}

// greet sends CONNECT and reads the answer into c.
func (u *uplink) greet(ctx context.Context, c *connection, e *endpoint, known *negotiation) error {
	hello, err := u.plan.hello(c.dialect, e, known, time.Now())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, u.plan.AckTimeout)
	defer cancel()
	abort := context.AfterFunc(ctx, c.close)
	err = c.exchange(hello)
	if !abort() {
		return fmt.Errorf("%w to CONNECT within %v", errUnanswered, u.plan.AckTimeout)
	}
	if r, ok := errors.AsType[*refusal](err); ok && r.deniesLogin() && u.plan.Preset == azureIoTHub && clockUnset(time.Now()) {
		return fmt.Errorf("%w; this gateway's clock is unset, so its tokens have expired when they are made", err)
	}
	return err
}

func (c *connection) exchange(hello *mqtt.Connect) error {
	if _, err := c.stream.Write(hello.Append(nil)); err != nil {
		return fmt.Errorf("MQTT handshake: %w", err)
	}
	h, err := c.readHeader()
	if _, foreign := errors.AsType[*mqtt.Error](err); foreign || err == nil && (h.Type != mqtt.TypeConnack || h.Length > controlBytesMax) {
		return errors.New("the answer to CONNECT is not MQTT; check the URL's scheme and port")
	}
	var body []byte
	if err == nil {
		body, err = c.readBody(h.Length, h.Length)
	}
	if err != nil {
		return fmt.Errorf("MQTT handshake: %w", err)
	}
	if err := c.connack.Decode(c.dialect.version, h, body); err != nil {
		if c.dialect.version == mqtt.V5 && len(body) == 2 { // an older server that has not read the version at all
			return &refusal{in: mqtt.TypeConnack, reason: mqtt.UnsupportedProtocolVersion}
		}
		return fmt.Errorf("the upstream sent a bad CONNACK: %w", err)
	}
	if c.connack.Reason.Failed() {
		return &refusal{in: mqtt.TypeConnack, reason: c.connack.Reason, detail: c.connack.ReasonString}
	}
	return nil
}

func (p *plan) hello(d dialect, e *endpoint, known *negotiation, now time.Time) (*mqtt.Connect, error) {
	user, password := p.Username, p.password
	if p.Preset == azureIoTHub {
		var err error
		user = cmp.Or(user, hubUser(p.serverName(e), p.ClientID))
		if password, err = hubPassword(password, p.serverName(e)+"/devices/"+p.ClientID, now.Add(hubTokenLife)); err != nil {
			return nil, err
		}
	}
	hello := &mqtt.Connect{
		Version: d.version, Bridge: d.private, ClientID: p.ClientID, CleanStart: p.cleanStart(),
		KeepAlive: uint16(wholeSeconds(p.KeepAlive)), ReceiveMaximum: inboxWindow,
		User: user, HasUser: user != "", Password: []byte(password), HasPassword: password != "",
	}
	if !hello.CleanStart {
		hello.SessionExpiry = wholeSeconds(cmp.Or(p.SessionExpiry, p.preset.sessionExpiry, defaultSessionExpiry))
	}
	if p.StatusTopic != "" {
		l := p.limitsFor(d.version, &mqtt.Connack{RetainUnavailable: known.noRetain})
		l.onlyQoS0 = known.onlyQoS0
		hello.Will = &mqtt.Will{Publish: p.presence(p.OfflinePayload, &l)}
	}
	return hello, nil
}

// presence is a message on the status topic.
func (p *plan) presence(payload string, l *limits) mqtt.Publish {
	publish := mqtt.Publish{Topic: []byte(p.wireTopic(p.StatusTopic, nil)), Payload: []byte(payload), Retain: !l.noRetain}
	if !l.onlyQoS0 {
		publish.QoS = 1
	}
	return publish
}

// wholeSeconds rounds up, to at most what MQTT can say.
func wholeSeconds(d time.Duration) uint32 {
	return uint32(min(math.Ceil(d.Seconds()), math.MaxUint32))
}
