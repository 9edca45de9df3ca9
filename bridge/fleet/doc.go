// Package fleet runs gateways that nobody can log in to, over the connection
// that a bridge already has. An Agent works on each gateway, and an Operator on
// the computer that has the signing key. They meet under the gateway's topic at
// the upstream broker:
//
//	TOPIC/health       up, retained    a Health, as JSON
//	TOPIC/status       up, retained    "online", or the will, "offline"
//	TOPIC/push         down, retained  a signed Bundle, until the gateway has it
//	TOPIC/echo         up and back     the round trip that ends a probation
//	TOPIC/diagnose     down            a signed request
//	TOPIC/diagnostics  up              the archive that answers it
//
// Nothing that comes down is trusted for the way it came. An order counts only
// if its signature verifies, it names this gateway, and its serial number is
// above every earlier one of its kind.
//
// A push on probation is in force only in memory. The data directory goes on
// naming the config before it, so any end of the process is a rollback.
package fleet
