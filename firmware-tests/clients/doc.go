// Package clients tests the built binary with the MQTT clients that people use:
// both of Paho's Go clients, Mosquitto's tools, and Mosquitto as a bridge.
package clients
