package demo

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync/atomic"
	"time"
)

// A meter is an Eastron SDM120 behind a Modbus TCP converter.
type meter struct {
	listener net.Listener
	started  time.Time
	readings atomic.Int64
}

func startMeter() (*meter, error) {
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return nil, err
	}
	m := &meter{listener: listener, started: time.Now()}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go m.serve(conn)
		}
	}()
	return m, nil
}

// serve answers reads. The gateway sends nothing else, as no point is writable.
func (m *meter) serve(conn net.Conn) {
	defer conn.Close()
	for request := make([]byte, 12); ; {
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		start, count := int(binary.BigEndian.Uint16(request[8:])), int(request[11])
		reply := []byte{request[0], request[1], 0, 0, 0, byte(3 + 2*count), request[6], request[7], byte(2 * count)}
		values := m.values(time.Now())
		for address := start; address < start+count; address++ {
			bits := math.Float32bits(float32(values[address&^1]))
			reply = binary.BigEndian.AppendUint16(reply, uint16(bits>>(16*(1-address&1))))
		}
		if start == 0 {
			m.readings.Add(1)
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

// values returns the floats of the meter's map, by address.
func (m *meter) values(now time.Time) map[int]float64 {
	const meanWatts = 1500
	volts, watts := math.Round(2300+20*wave(now, time.Minute))/10, math.Round(meanWatts+600*wave(now, 30*time.Second))
	kWh := 4210 + math.Floor(meanWatts*now.Sub(m.started).Hours())/1000
	return map[int]float64{0: volts, 6: math.Round(100*watts/volts) / 100, 12: watts, 18: watts, 30: 1, 70: 50, 72: kWh, 342: kWh}
}

func (m *meter) address() string { return m.listener.Addr().String() }
func (m *meter) close() error    { return m.listener.Close() }
