package mqtt

import "fmt"

// Reason is an MQTT 5 reason code. The return codes of MQTT 3 are translated to
// and from it.
type Reason byte

// The reason codes (2.4).
const (
	Success                             Reason = 0x00
	GrantedQoS1                         Reason = 0x01
	GrantedQoS2                         Reason = 0x02
	DisconnectWithWill                  Reason = 0x04
	NoMatchingSubscribers               Reason = 0x10
	NoSubscriptionExisted               Reason = 0x11
	ContinueAuthentication              Reason = 0x18
	Reauthenticate                      Reason = 0x19
	UnspecifiedError                    Reason = 0x80
	MalformedPacket                     Reason = 0x81
	ProtocolError                       Reason = 0x82
	ImplementationSpecificError         Reason = 0x83
	UnsupportedProtocolVersion          Reason = 0x84
	ClientIdentifierNotValid            Reason = 0x85
	BadUserNameOrPassword               Reason = 0x86
	NotAuthorized                       Reason = 0x87
	ServerUnavailable                   Reason = 0x88
	ServerBusy                          Reason = 0x89
	Banned                              Reason = 0x8a
	ServerShuttingDown                  Reason = 0x8b
	BadAuthenticationMethod             Reason = 0x8c
	KeepAliveTimeout                    Reason = 0x8d
	SessionTakenOver                    Reason = 0x8e
	TopicFilterInvalid                  Reason = 0x8f
	TopicNameInvalid                    Reason = 0x90
	PacketIdentifierInUse               Reason = 0x91
	PacketIdentifierNotFound            Reason = 0x92
	ReceiveMaximumExceeded              Reason = 0x93
	TopicAliasInvalid                   Reason = 0x94
	PacketTooLarge                      Reason = 0x95
	MessageRateTooHigh                  Reason = 0x96
	QuotaExceeded                       Reason = 0x97
	AdministrativeAction                Reason = 0x98
	PayloadFormatInvalid                Reason = 0x99
	RetainNotSupported                  Reason = 0x9a
	QoSNotSupported                     Reason = 0x9b
	UseAnotherServer                    Reason = 0x9c
	ServerMoved                         Reason = 0x9d
	SharedSubscriptionsNotSupported     Reason = 0x9e
	ConnectionRateExceeded              Reason = 0x9f
	MaximumConnectTime                  Reason = 0xa0
	SubscriptionIdentifiersNotSupported Reason = 0xa1
	WildcardSubscriptionsNotSupported   Reason = 0xa2
)

var reasonNames = [...]string{
	Success:                             "success",
	GrantedQoS1:                         "granted QoS 1",
	GrantedQoS2:                         "granted QoS 2",
	DisconnectWithWill:                  "disconnect with will",
	NoMatchingSubscribers:               "no matching subscribers",
	NoSubscriptionExisted:               "no subscription existed",
	ContinueAuthentication:              "continue authentication",
	Reauthenticate:                      "reauthenticate",
	UnspecifiedError:                    "unspecified error",
	MalformedPacket:                     "malformed packet",
	ProtocolError:                       "protocol error",
	ImplementationSpecificError:         "implementation specific error",
	UnsupportedProtocolVersion:          "unsupported protocol version",
	ClientIdentifierNotValid:            "client identifier not valid",
	BadUserNameOrPassword:               "bad user name or password",
	NotAuthorized:                       "not authorized",
	ServerUnavailable:                   "server unavailable",
	ServerBusy:                          "server busy",
	Banned:                              "banned",
	ServerShuttingDown:                  "server shutting down",
	BadAuthenticationMethod:             "bad authentication method",
	KeepAliveTimeout:                    "keep-alive timeout",
	SessionTakenOver:                    "session taken over",
	TopicFilterInvalid:                  "topic filter invalid",
	TopicNameInvalid:                    "topic name invalid",
	PacketIdentifierInUse:               "packet identifier in use",
	PacketIdentifierNotFound:            "packet identifier not found",
	ReceiveMaximumExceeded:              "receive maximum exceeded",
	TopicAliasInvalid:                   "topic alias invalid",
	PacketTooLarge:                      "packet too large",
	MessageRateTooHigh:                  "message rate too high",
	QuotaExceeded:                       "quota exceeded",
	AdministrativeAction:                "administrative action",
	PayloadFormatInvalid:                "payload format invalid",
	RetainNotSupported:                  "retain not supported",
	QoSNotSupported:                     "QoS not supported",
	UseAnotherServer:                    "use another server",
	ServerMoved:                         "server moved",
	SharedSubscriptionsNotSupported:     "shared subscriptions not supported",
	ConnectionRateExceeded:              "connection rate exceeded",
	MaximumConnectTime:                  "maximum connect time",
	SubscriptionIdentifiersNotSupported: "subscription identifiers not supported",
	WildcardSubscriptionsNotSupported:   "wildcard subscriptions not supported",
}

func (r Reason) String() string {
	if int(r) >= len(reasonNames) || reasonNames[r] == "" {
		return fmt.Sprintf("reason 0x%02x", byte(r))
	}
	return reasonNames[r]
}

// Failed reports whether r is a refusal or an error.
func (r Reason) Failed() bool { return r >= UnspecifiedError }

// Fits reports whether an acknowledgement of type t may carry r (3.4.2.1 to 3.7.2.1).
func (r Reason) Fits(t Type) bool {
	switch r {
	case Success:
		return true
	case PacketIdentifierNotFound:
		return t == TypePubrel || t == TypePubcomp
	case NoMatchingSubscribers, UnspecifiedError, ImplementationSpecificError, NotAuthorized,
		TopicNameInvalid, PacketIdentifierInUse, QuotaExceeded, PayloadFormatInvalid:
		return t == TypePuback || t == TypePubrec
	default:
		return false
	}
}

// Error says why a packet was refused.
type Error struct {
	Reason Reason
	// Detail never quotes the peer's text, so it is safe to log and to send.
	Detail string
}

func (e *Error) Error() string { return e.Reason.String() + ": " + e.Detail }
