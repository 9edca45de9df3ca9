// Package mqtt encodes and decodes the packets of MQTT 3.1, 3.1.1 and 5, for
// servers and clients alike. It does no I/O and keeps no state.
//
// To read, call [ParseHeader] on whatever has arrived, wait for the body, and
// pass both to the Decode method of the packet that the header names. Decode
// overwrites the whole packet and reuses the capacity of its slices. Strings
// are copies; byte slices point into the body or into the packet, and last
// until either is used again. Every error is an [*Error] with the reason code
// for the peer. Rules that depend on the direction or on earlier packets are
// the caller's to check.
//
// To write, call Append. For MQTT 3 it drops properties and picks the nearest
// return code. It trusts its input: a string or binary field must fit
// [MaxStringBytes], and a body [MaxBodyBytes].
//
// Clause numbers refer to the OASIS text of MQTT 5 unless they say otherwise.
package mqtt
