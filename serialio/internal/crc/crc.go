// Package crc computes the cyclic redundancy checks that field devices use.
package crc

// CRC is one of them.
type CRC struct {
	Bits int
	// Reflected ones take each byte's lowest bit first, and have polynomial reversed.
	Reflected                bool
	polynomial, start, final uint32
}

// The CRCs, by their names in the usual catalogue.
var (
	SMBus  = CRC{8, false, 0x07, 0, 0}
	Maxim  = CRC{8, true, 0x8C, 0, 0}
	ARC    = CRC{16, true, 0xA001, 0, 0}
	Modbus = CRC{16, true, 0xA001, 0xFFFF, 0}
	Kermit = CRC{16, true, 0x8408, 0, 0}
	X25    = CRC{16, true, 0x8408, 0xFFFF, 0xFFFF}
	XModem = CRC{16, false, 0x1021, 0, 0}
	CCITT  = CRC{16, false, 0x1021, 0xFFFF, 0}
	IEEE   = CRC{32, true, 0xEDB88320, 0xFFFFFFFF, 0xFFFFFFFF}
)

// Sum returns the CRC of data.
func (c CRC) Sum(data []byte) uint32 {
	sum := c.start
	for _, b := range data {
		if c.Reflected {
			sum ^= uint32(b)
			for range 8 {
				sum = sum>>1 ^ c.polynomial*(sum&1)
			}
			continue
		}
		sum ^= uint32(b) << (c.Bits - 8)
		for range 8 {
			sum = sum<<1 ^ c.polynomial*(sum>>(c.Bits-1)&1)
		}
	}
	return (sum ^ c.final) << (32 - c.Bits) >> (32 - c.Bits)
}
