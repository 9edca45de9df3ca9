package mosquitto

import "strings"

// The options that belong to the latest listener or bridge line. Access options
// belong to a listener only with per_listener_settings.
const (
	listenerOptions = `listener protocol socket_domain bind_interface http_dir mount_point max_connections max_qos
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

// restrictions keep clients out, or hem them in, in ways that Limpet cannot.
// Each maps to what the user can do instead.
var restrictions = []struct{ names, advice string }{
	{"plugin auth_plugin global_plugin plugin_use", "Limpet has no plugins; move the users and their rights into a password file and an ACL file"},
	{"psk_file psk_hint", "Limpet has no pre-shared keys; use certificates"},
	{"crlfile", "Limpet reads no revocation list; give rights only to valid certificates' names in an ACL file, or use a new CA"},
	{"mount_point", "Limpet adds no prefix to a listener's topics; confine its clients with an ACL file"},
	{"bind_interface", "Limpet binds to addresses; put the interface's IP address in the listener's address"},
	{"clientid_prefixes", "Limpet does not admit by client id; use passwords"},
	{"use_subject_as_username", "Limpet takes the certificate's common name, not its whole subject; rewrite the ACL file for username_from_cert"},
	{"use_username_as_clientid", "clients keep their own ids in Limpet; write %u for %c in the ACL file"},
	{"enable_proxy_protocol proxy_protocol_v2_require_tls", "Limpet does not read the PROXY protocol; turn it off in the proxy"},
	{"tls_engine tls_engine_kpass_sha1", "Limpet reads keys only from PEM files"},
}

// reasons says why each of the other options has no equivalent.
var reasons = []struct{ names, reason string }{
	{"autosave_interval autosave_on_changes", "Limpet stores each message before it acknowledges it"},
	{"persistence_file", "Limpet has its own store, and does not read Mosquitto's sessions or retained messages"},
	{"persistence_location", "it has no effect without persistence true"},
	{"max_queued_messages", "queues are on disk and bounded in bytes; see sessions.max_queued_bytes"},
	{"max_inflight_bytes", "the window is bounded in messages; see sessions.max_inflight"},
	{"pid_file user daemon", "this is the service manager's job"},
	{"log_dest log_facility log_timestamp log_timestamp_format websockets_log_level", "Limpet logs to standard error, for the journal; see log.format"},
	{"connection_messages", "see log.level"},
	{"sys_interval", "the interval of $SYS topics is fixed"},
	{"set_tcp_nodelay", "Limpet always sends without delay"},
	{"retain_available", "retained messages are always available; see limits.max_retained_bytes"},
	{"check_retain_source", "a retained message stays until it is deleted, even if its publisher loses the right to publish"},
	{"retain_expiry_interval", "expired retained messages are removed anyway"},
	{"max_qos", "every listener offers QoS 2"},
	{"max_topic_alias max_topic_alias_broker", "the number of topic aliases is fixed"},
	{"upgrade_outgoing_qos", "a message is never sent at a higher QoS than it was published with"},
	{"allow_duplicate_messages", "a client gets one copy of a message, however many of its filters match"},
	{"allow_zero_length_clientid auto_id_prefix listener_auto_id_prefix", "a client without an id is always given one"},
	{"accept_protocol_versions", "every listener speaks MQTT 3.1, 3.1.1 and 5"},
	{"max_connections", "Limpet has one limit for all listeners; see limits.max_connections"},
	{"http_dir", "listeners serve no files"},
	{"websockets_headers_size packet_buffer_size", "buffers are sized as needed"},
	{"ciphers ciphers_tls1.3 dhparamfile bridge_ciphers bridge_ciphers_tls1.3", "Limpet offers only Go's default cipher suites"},
	{"tls_keyform", "keys are always PEM files"},
	{"cafile capath", "it only matters with require_certificate true"},
	{"disable_client_cert_date_checks", "a certificate's dates are always checked"},
	{"plugin_load auth_plugin_deny_special_chars", "Limpet has no plugins"},
	{"enable_control_api", "Limpet has its own API; see [admin]"},
	{"local_clientid local_username local_password local_cleansession", "a bridge's local end is always a persistent session with every right"},
	{"round_robin", "later addresses are always fallbacks, from which the bridge returns to the first"},
	{"idle_timeout threshold", "a bridge always stays connected"},
	{"bridge_insecure", "the upstream's name is always verified; set server_name if its certificate has another"},
	{"bridge_require_ocsp", "Limpet does not check OCSP"},
	{"bridge_tls_version", "a bridge takes TLS 1.2 or later"},
	{"bridge_bind_address", "the system's routes choose the source address"},
	{"bridge_attempt_unsubscribe bridge_reload_type", "a changed bridge always reconnects at once with its new rules"},
	{"bridge_receive_maximum bridge_max_topic_alias bridge_tcp_keepalive bridge_tcp_user_timeout", "a bridge tunes its own link; see keep_alive and ack_timeout"},
}

func reasonFor(name string) string {
	for _, r := range reasons {
		if isOneOf(name, r.names) {
			return r.reason
		}
	}
	switch {
	case strings.HasPrefix(name, "plugin_opt_"), strings.HasPrefix(name, "auth_opt_"):
		return "Limpet has no plugins"
	case isOneOf(name, listenerOptions+" "+accessOptions):
		return "it has no effect on a listener where it stands"
	case isOneOf(name, bridgeOptions), strings.HasPrefix(name, "bridge_"):
		return "it has no effect on a bridge where it stands"
	default:
		return "not a Mosquitto option that Limpet knows; check whether it limited access"
	}
}
