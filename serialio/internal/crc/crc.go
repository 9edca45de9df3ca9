// Package crc computes the 16-bit checksum that Modbus and DSMR share.
package crc

// Sum16 returns the CRC of data with the reflected polynomial 0xA001. Modbus
// starts it at 0xFFFF, and DSMR at 0.
func Sum16(start uint16, data []byte) uint16 {
	sum := start
	for _, b := range data {
		sum ^= uint16(b)
		for range 8 {
			sum = sum>>1 ^ 0xA001*(sum&1)
		}
	}
	return sum
}
