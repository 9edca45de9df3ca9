package crc

import "testing"

func TestCheckValues(t *testing.T) {
	for c, want := range map[CRC]uint32{
		SMBus: 0xF4, Maxim: 0xA1, ARC: 0xBB3D, Modbus: 0x4B37, Kermit: 0x2189, X25: 0x906E, XModem: 0x31C3, CCITT: 0x29B1, IEEE: 0xCBF43926,
	} {
		if got := c.Sum([]byte("123456789")); got != want {
			t.Errorf("%+v gives %X, want %X", c, got, want)
		}
	}
}
