package mosquitto

import (
	"slices"
	"strings"
)

// The options that belong to the latest listener or bridge line. Access options
// belong to a listener only with per_listener_settings.
const (
	listenerOptions = `listener protocol socket_domain bind_interface http_dir mount_point max_connections max_qos maximum_qos
		max_topic_alias max_topic_alias_broker use_username_as_clientid listener_allow_anonymous listener_auto_id_prefix
		cafile capath certfile keyfile crlfile ciphers ciphers_tls1.3 dhparamfile tls_version tls_engine tls_engine_kpass_sha1
		tls_keyform require_certificate use_identity_as_username use_subject_as_username disable_client_cert_date_checks
		psk_hint plugin_use accept_protocol_versions enable_proxy_protocol proxy_protocol_v2_require_tls websockets_origin`
	accessOptions = `allow_anonymous password_file acl_file psk_file plugin auth_plugin auth_plugin_deny_special_chars
		allow_zero_length_clientid auto_id_prefix`
	bridgeOptions = `connection address addresses topic cleansession local_cleansession keepalive_interval idle_timeout
		clientid username password remote_clientid remote_username remote_password local_clientid local_username
		local_password notifications notifications_local_only notification_topic restart_timeout round_robin
		start_type threshold try_private`
)

func isBridgeOption(name string) bool {
	return isOneOf(name, bridgeOptions) || strings.HasPrefix(name, "bridge_")
}

// The values with which a switch does nothing.
const (
	on  = "true 1"
	off = "false 0"
)

// unsupported lists the options whose effect on clients Limpet cannot have,
// with the values that have none, and what the user can do instead.
var unsupported = []struct{ names, harmless, advice string }{
	{"psk_file psk_hint bridge_psk bridge_identity", "", "Limpet has no pre-shared keys; use certificates"},
	{"crlfile", "", "Limpet reads no revocation list; give rights only to valid certificates' names in an ACL file, or use a new CA"},
	{"mount_point", "", "Limpet adds no prefix to a listener's topics; confine its clients with an ACL file"},
	{"clientid_prefixes", "", "Limpet does not admit by client id; use passwords"},
	{"use_subject_as_username", off, "Limpet takes the certificate's common name, not its whole subject; rewrite the ACL file for use_identity_as_username"},
	{"use_username_as_clientid", off, "clients keep their own ids in Limpet; write %u for %c in the ACL file"},
	{"enable_proxy_protocol", "", "Limpet does not read the PROXY protocol; turn it off in the proxy"},
	{"proxy_protocol_v2_require_tls", off, "Limpet does not read the PROXY protocol; turn it off in the proxy"},
	{"tls_engine tls_engine_kpass_sha1", "", "Limpet reads keys only from PEM files"},
	{"tls_keyform", "pem", "Limpet reads keys only from PEM files"},
	{"disable_client_cert_date_checks", off, "Limpet always checks a certificate's dates; issue new ones"},
	{"http_dir", "", "Limpet's listeners serve no files; use a web server"},
	{"max_qos maximum_qos", "2", "every listener offers QoS 2; remove the line if that will do"},
	{"retain_available", on, "retained messages are always available; remove the line if that will do"},
	{"check_retain_source", on, "a retained message is withheld once its publisher has lost the right to it; remove the line if that will do"},
	{"allow_zero_length_clientid", on, "a client without an id is always given one; remove the line if that will do"},
	{"upgrade_outgoing_qos", off, "a message is never sent at a higher QoS than it was published with; publish at QoS 1, or see queue_qos0_messages"},
	{"start_type", "automatic", "a bridge always stays connected; remove the line, and see max_bytes_per_day for a metered link"},
	{"bridge_require_ocsp", off, "Limpet does not check OCSP; remove the line if that will do"},
	{"bridge_bind_address", "", "the system's routes choose a bridge's source address; add a route, and remove the line"},
}

// blockUnsupported gives an obstacle to each option in s whose effect cannot be had.
func (s *scope) blockUnsupported() {
	for _, u := range unsupported {
		if o := s.take(strings.Fields(u.names)...); o != nil && !isOneOf(strings.ToLower(firstWord(o.value)), u.harmless) {
			o.block(u.advice)
		}
	}
	if o := s.take("accept_protocol_versions"); o != nil {
		accepted := strings.Fields(strings.ReplaceAll(o.value, ",", " "))
		if !slices.Contains(accepted, "3") || !slices.Contains(accepted, "4") || !slices.Contains(accepted, "5") {
			o.block("every listener speaks MQTT 3.1, 3.1.1 and 5; remove the line if that will do")
		}
	}
}

// blockNodeIDs stops the one text that Limpet's config cannot quote, except in a password.
func (s *setup) blockNodeIDs() {
	for _, o := range s.all {
		if strings.Contains(o.value, "{node_id}") && !strings.HasSuffix(o.name, "password") {
			o.block("Limpet would replace {node_id} with the gateway's name; use another text")
		}
	}
}

// reasons says why each of the other options needs no equivalent.
var reasons = []struct{ names, reason string }{
	{"autosave_interval autosave_on_changes", "Limpet stores each message before it acknowledges it"},
	{"persistence_location persistence_file", "it has no effect without persistence true"},
	{"max_inflight_bytes", "the window is bounded in messages; see sessions.max_inflight"},
	{"pid_file user daemon", "this is the service manager's job"},
	{"log_dest log_facility log_timestamp log_timestamp_format websockets_log_level", "Limpet logs to standard error, for the journal; see log.format"},
	{"connection_messages", "see log.level"},
	{"retry_interval store_clean_interval", "Mosquitto ignores it too"},
	{"sys_interval", "the interval of $SYS topics is fixed"},
	{"set_tcp_nodelay", "Limpet always sends without delay"},
	{"retain_expiry_interval", "expired retained messages are removed anyway"},
	{"max_topic_alias max_topic_alias_broker", "the number of topic aliases is fixed"},
	{"allow_duplicate_messages", "a client gets one copy of a message, however many of its filters match"},
	{"auto_id_prefix listener_auto_id_prefix", "Limpet makes up its own ids for clients that have none"},
	{"max_connections", "Limpet has one limit for all listeners; see limits.max_connections"},
	{"websockets_headers_size packet_buffer_size", "buffers are sized as needed"},
	{"ciphers ciphers_tls1.3 dhparamfile bridge_ciphers bridge_ciphers_tls1.3", "Limpet offers only Go's default cipher suites"},
	{"cafile capath", "it only matters with require_certificate true"},
	{"auth_plugin_deny_special_chars", "Limpet has no plugins"},
	{"enable_control_api", "Limpet has its own API; see [admin]"},
	{"local_username local_password local_cleansession", "a bridge's local end is always a persistent session with every right"},
	{"round_robin", "later addresses are always fallbacks, from which the bridge returns to the first"},
	{"idle_timeout threshold", "it only matters with start_type lazy"},
	{"bridge_tls_version", "a bridge takes TLS 1.2 or later"},
	{"bridge_attempt_unsubscribe bridge_reload_type", "a changed bridge always reconnects at once with its new rules"},
	{"bridge_receive_maximum bridge_max_topic_alias bridge_tcp_keepalive bridge_tcp_user_timeout", "a bridge tunes its own link; see keep_alive and ack_timeout"},
}

// idleBridgeOptions are translated, but only for some bridges.
const idleBridgeOptions = "bridge_certfile bridge_keyfile bridge_alpn bridge_insecure bridge_session_expiry_interval"

// leaveOut explains an option that the translation has not taken.
func (o *option) leaveOut() {
	for _, r := range reasons {
		if isOneOf(o.name, r.names) {
			o.note = "left out: " + r.reason
			return
		}
	}
	switch {
	case isOneOf(o.name, listenerOptions+" "+accessOptions):
		o.note = "left out: it has no effect on a listener where it stands"
	case isOneOf(o.name, idleBridgeOptions), isOneOf(o.name, "password remote_password"):
		o.note = "left out: it has no effect on this bridge"
	case isOneOf(o.name, bridgeOptions):
		o.block("it belongs below a connection line, in the same file")
	default:
		o.block("not a Mosquitto option that Limpet knows here; check whether it limited access, and remove the line")
	}
}
