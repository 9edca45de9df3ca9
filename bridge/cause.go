package bridge

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// errUnanswered is wrapped by the errors of a link that has gone silent.
var errUnanswered = errors.New("no answer")

// A refusal is a failure code from the upstream.
type refusal struct {
	in     mqtt.Type // the packet that carried it
	reason mqtt.Reason
	detail string
}

func (r *refusal) Error() string {
	what := "refused it"
	switch r.in {
	case mqtt.TypeConnack:
		what = "refused the connection"
	case mqtt.TypeDisconnect:
		what = "disconnected"
	}
	text := fmt.Sprintf("the upstream %s: %v (0x%02X)", what, r.reason, byte(r.reason))
	if r.detail != "" {
		text += fmt.Sprintf(" %q", r.detail)
	}
	switch {
	case r.reason == mqtt.SessionTakenOver:
		text += "; another client uses the same client_id"
	case r.deniesLogin():
		text += "; check the credentials, the client_id and the upstream's policy"
	}
	return text
}

func (r *refusal) deniesLogin() bool {
	return r.in == mqtt.TypeConnack && (r.reason == mqtt.NotAuthorized || r.reason == mqtt.BadUserNameOrPassword)
}

// faultsMessage reports whether the upstream objects to a message itself, so
// that sending it again is of no use.
func (r *refusal) faultsMessage() bool {
	switch r.reason {
	case mqtt.NotAuthorized, mqtt.TopicNameInvalid, mqtt.PacketTooLarge, mqtt.PayloadFormatInvalid, mqtt.RetainNotSupported:
		return true
	}
	return false
}

// passes reports whether the upstream pleads a state of its own, which ends
// whatever is sent to it.
func (r *refusal) passes() bool {
	switch r.reason {
	case mqtt.QuotaExceeded, mqtt.MessageRateTooHigh, mqtt.ServerBusy, mqtt.ServerShuttingDown, mqtt.ServerUnavailable,
		mqtt.SessionTakenOver, mqtt.KeepAliveTimeout, mqtt.ReceiveMaximumExceeded, mqtt.MaximumConnectTime:
		return true
	}
	return false
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// withoutURL drops the URL that net/http puts in its errors, query and all.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

// clockUnset reports whether the time is earlier than any at which this code ran.
func clockUnset(now time.Time) bool { return now.Year() < 2025 }

// explain words an error for the operator.
func explain(err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return explainValidity(invalid.Cert, time.Now())
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "the upstream's certificate is signed by an unknown authority; set ca_file to that authority's certificate"
	}
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return printable(wrong.Error()) + "; correct the URL or set server_name"
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return printable(fmt.Sprintf("cannot resolve %s: %s", lookup.Name, lookup.Err))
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
	return printable(err.Error())
}

func explainValidity(cert *x509.Certificate, now time.Time) string {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	if now.Before(cert.NotBefore) {
		return fmt.Sprintf("the upstream's certificate is not yet valid: it starts at %s and this gateway's clock says %s, "+
			"so the clock is probably unset", stamp(cert.NotBefore), stamp(now))
	}
	return fmt.Sprintf("the upstream's certificate expired at %s; this gateway's clock says %s", stamp(cert.NotAfter), stamp(now))
}

const causeRunesMax = 400

// printable makes text that an upstream had a hand in fit for a terminal.
func printable(text string) string {
	runes := []rune(text)
	runes = runes[:min(len(runes), causeRunesMax)]
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = unicode.ReplacementChar
		}
	}
	return string(runes)
}
