// Package endtoend tests the gateway's main job, from serial sensor to cloud
// through a power cut, on every processor that it is released for.
package endtoend
