// Package reload tests the built binary's handling of its config: live reloads,
// starting on a broken one, the commands around it, and moving from Mosquitto.
package reload
