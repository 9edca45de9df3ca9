package upstream

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/printable"
)

const causeBytesMax = 400

// ErrUnanswered is wrapped by the errors of a link that has gone silent.
var ErrUnanswered = errors.New("no answer")

// A Refusal is a failure code from the upstream.
type Refusal struct {
	In     mqtt.Type // the packet that carried it
	Reason mqtt.Reason
	Detail string
}

func (r *Refusal) Error() string {
	what := "refused it"
	switch r.In {
	case mqtt.TypeConnack:
		what = "refused the connection"
	case mqtt.TypeDisconnect:
		what = "disconnected"
	}
	text := fmt.Sprintf("the upstream %s: %v (0x%02X)", what, r.Reason, byte(r.Reason))
	if r.Detail != "" {
		text += fmt.Sprintf(" %q", r.Detail)
	}
	switch {
	case r.Reason == mqtt.SessionTakenOver:
		text += "; another client uses the same client_id"
	case r.DeniesLogin():
		text += "; check the credentials, the client_id and the upstream's policy"
	}
	return text
}

// DeniesLogin reports whether the upstream objects to who is connecting.
func (r *Refusal) DeniesLogin() bool {
	return r.In == mqtt.TypeConnack && (r.Reason == mqtt.NotAuthorized || r.Reason == mqtt.BadUserNameOrPassword)
}

// FaultsMessage reports whether the upstream objects to a message itself, so
// that sending it again is of no use.
func (r *Refusal) FaultsMessage() bool {
	switch r.Reason {
	case mqtt.NotAuthorized, mqtt.TopicNameInvalid, mqtt.PacketTooLarge, mqtt.PayloadFormatInvalid, mqtt.RetainNotSupported:
		return true
	}
	return false
}

// IsLimit reports whether the upstream pleads a rate or a quota, which is never
// a message's fault. ThingsBoard does that with a DISCONNECT that says nothing.
func (r *Refusal) IsLimit() bool {
	return r.Reason == mqtt.QuotaExceeded || r.Reason == mqtt.MessageRateTooHigh ||
		r.Reason == mqtt.ImplementationSpecificError && r.In == mqtt.TypeDisconnect
}

// Transient reports whether the upstream pleads a state of its own, which ends
// whatever is sent to it.
func (r *Refusal) Transient() bool {
	switch r.Reason {
	case mqtt.ServerBusy, mqtt.ServerShuttingDown, mqtt.ServerUnavailable, mqtt.SessionTakenOver,
		mqtt.KeepAliveTimeout, mqtt.ReceiveMaximumExceeded, mqtt.MaximumConnectTime:
		return true
	}
	return r.IsLimit()
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Explain words an error for the operator.
func Explain(err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return explainValidity(invalid.Cert, time.Now())
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "the upstream's certificate is signed by an unknown authority; set ca_file to that authority's certificate"
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return printable.Prefix(wrong.Error(), causeBytesMax) + "; correct the URL or set server_name"
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return printable.Prefix(fmt.Sprintf("cannot resolve %s: %s", lookup.Name, lookup.Err), causeBytesMax)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "the upstream did not answer the connection attempt within ack_timeout"
	case isHangUp(err):
		// What precedes the last system call's error says how far the connection got.
		if stage, _, _ := strings.Cut(err.Error(), ":"); strings.HasSuffix(stage, "handshake") {
			return "the upstream closed the connection during the " + stage
		}
		return "the upstream closed the connection"
	}
	return printable.Prefix(err.Error(), causeBytesMax)
}

func explainValidity(cert *x509.Certificate, now time.Time) string {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	if now.Before(cert.NotBefore) {
		return fmt.Sprintf("the upstream's certificate is not yet valid: it starts at %s and this gateway's clock says %s, "+
			"so the clock is probably unset", stamp(cert.NotBefore), stamp(now))
	}
	return fmt.Sprintf("the upstream's certificate expired at %s; this gateway's clock says %s", stamp(cert.NotAfter), stamp(now))
}
