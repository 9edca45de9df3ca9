// Package conformance holds no code, only the tests that hold a real broker,
// with a real store and real sockets, to the MQTT standards. They have a codec
// of their own, so that a mistake in the broker's cannot cancel itself out.
//
// Most are conversations, in testdata. Each is played against a fresh broker in
// every version of MQTT that it applies to, and over TCP, TLS and WebSocket:
//
//	== A retained message outlives a restart [MQTT-3.3.1-5]
//	a connects
//	a > PUBLISH topic=door payload=open qos=1 id=7 retain
//	a < PUBACK id=7
//	restart
//	b connects
//	b subscribes door
//	b receives door open retain
//
// A title ends with what it checks: a clause or section of MQTT 5, one of MQTT
// 3.1.1 if marked so, or "Limpet" for a choice that the standard leaves open.
// To play one: go test ./edge/conformance -run 'TestConversations/retain/outlives'
//
// # Steps of a client
//
//	a > PACKET FIELDS          sends, dialling first if need be
//	a > raw BYTES              hex bytes, "strings" with their length, ( lengths ), 5:xx in MQTT 5 only
//	a < PACKET FIELDS          expects
//	a < nothing                expects silence on a live connection
//	a < closed                 expects the end of the connection
//	a connects FIELDS          with a clean session; the client id is its name unless given
//	a starts FIELDS            with a persistent session that must be new
//	a resumes FIELDS           with a persistent session that must be present
//	a subscribes FILTER FIELDS
//	a publishes TOPIC PAYLOAD FIELDS    with all its acknowledgements
//	a receives TOPIC PAYLOAD FIELDS     likewise; "and" joins messages that may come in any order
//	a leaves FIELDS            with DISCONNECT
//	a vanishes                 without
//	a refused CODE             expects a CONNACK with that code, if the version has one, and the end
//	a dropped CODE             expects a DISCONNECT with that code, in MQTT 5, and the end
//
// A field is name=value, or a name alone for a flag. Fields that MQTT 3 lacks
// are ignored there. "x^100" repeats x. An expected value may be a choice (1|2),
// a range (1..9), anything (*), absent (none), or a $variable, which takes its
// value at first use. A PUBLISH must have no field but those expected.
//
// # Other steps
//
//	versions 3.1 3.1.1 5       the default; before the first title, it holds for the file
//	everywhere                 also play over secure WebSocket, a Unix socket and IPv6
//	v5: STEP, v3: STEP         only in MQTT 5, or only in 3.1 and 3.1.1
//	set KEY VALUE              a setting, by its name in the config file
//	users NAMES                require a login; the password of alice is alice-secret
//	acl LINE                   add a line to the ACL file; "acl" alone empties it
//	reload                     apply those three to the running broker
//	restart, crash             stop cleanly, or not at all, and start again
//	shutdown                   stop the broker, and leave the clients to see it
//	wait DURATION
//	alarm NAME CLIENT          expects that alarm, naming that client
//	logged TEXT                expects this in the log
package conformance
