package serialio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/rtu"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus/tcp"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// sunSpecUnits are where makers put their SunSpec maps: most, SMA, Fronius's meters, the rest.
var sunSpecUnits = []byte{1, 126, 200, 240, 2, 3, 255, 0}

// questions are the attempts for a device that speaks only when asked.
func (p Probe) questions() (all []attempt) {
	meter := Settings{Name: "meter", Port: p.Path, Format: "iec62056"}
	meter.MaxLength = captureBytesMax
	for _, known := range append(p.knownPlans(), compile(meter, func(string, string) {})) {
		if known.request == nil {
			continue
		}
		bauds := p.Bauds
		if len(bauds) == 0 {
			bauds = slices.Compact([]int{known.Baud, 9600})
		}
		for _, baud := range bauds {
			line := known.line
			line.Baud = baud
			all = append(all, attempt{line, func(ctx context.Context, w wire.Wire) (Trial, error) { return p.ask(ctx, w, line, known) }})
		}
	}
	return all
}

func (p Probe) ask(ctx context.Context, w wire.Wire, line tty.Line, known *plan) (Trial, error) {
	if err := w.Write(known.request, time.Now().Add(p.Listen)); err != nil {
		return Trial{}, err
	}
	capture := format.Capture{AfterSilence: true}
	trial := p.newTrial(line)
	trial.Asked = cmp.Or(known.Profile, known.Format)
	err := record(ctx, w, line, &capture, p.Listen, func() bool {
		answer := format.Capture{Data: bytes.TrimPrefix(capture.Data, known.request), AfterSilence: true}
		trial.Bytes, trial.Sample = len(answer.Data), lastLines(answer.Data)
		first := answer.Data[:bytes.IndexByte(answer.Data, '\n')+1]
		if _, _, identified := format.Identification(first); identified && known.format.ModeC {
			trial.Format = known.Format
			trial.Config = p.config(trial)
		} else if g := answer.Fits(known.format, known.formatOptions(func(string, string) {})); g != nil && known.Profile != "" {
			p.recognise(&trial, known, g)
		}
		return trial.Format != ""
	})
	return trial, err
}

// askUnit reads one register. A unit that answers, if only to refuse, is there.
func (p Probe) askUnit(ctx context.Context, transport modbus.Transport, trial Trial, unit byte) (Trial, error) {
	first := modbus.Span{Table: modbus.HoldingRegisters, Count: 1}
	transport.Expect(unit, []modbus.Span{first})
	_, err := transport.Exchange(ctx, unit, modbus.ReadRequest(first, p.Listen))
	if failure, failed := errors.AsType[modbus.WireError](err); failed {
		return trial, failure.Err
	}
	if silence, missed := errors.AsType[*modbus.NoReply](err); missed {
		trial.Bytes, trial.Sample = len(silence.Instead), lastLines(silence.Instead)
	}
	if err != nil && !modbus.IsRefusal(err) {
		return trial, nil
	}
	if found, _ := p.askSunSpec(ctx, transport, trial, unit); found.Format != "" {
		return found, nil
	}
	trial.Format = modbusFormat
	trial.Config = p.config(trial) + deviceTOML(unit) + `
# Set profile above (` + "`limpet serial profiles`" + `), or take the points from the device's manual.
[[serial.device.point]]
name = "first"
table = "holding"
address = 0
`
	return trial, nil
}

func (p Probe) askSunSpec(ctx context.Context, transport modbus.Transport, trial Trial, unit byte) (Trial, error) {
	models, name, err := modbus.SunSpec{Transport: transport, Unit: unit, Timeout: p.Listen}.Identify(ctx)
	if failure, failed := errors.AsType[modbus.WireError](err); failed {
		return trial, failure.Err
	}
	if err != nil {
		return trial, nil //nolint:nilerr // Any other answer means that there is no SunSpec device.
	}
	ids := make([]string, len(models))
	for i, m := range models {
		ids[i] = fmt.Sprint(m.ID)
	}
	trial.Format, trial.Profile = modbusFormat, "sunspec"
	trial.Sample = []string{strings.TrimSpace(printable.String(name) + " with SunSpec models " + strings.Join(ids, ", "))}
	trial.Config = p.config(trial) + deviceTOML(unit) + "profile = \"sunspec\"\n"
	return trial, nil
}

func deviceTOML(unit byte) string {
	return fmt.Sprintf("\n[[serial.device]]\nname = \"device\"\nunit_id = %d\n", unit)
}

// busOn waits for a longer silence than the standard's, as the rate may be wrong.
func busOn(w wire.Wire, line tty.Line) modbus.Transport {
	bus := &rtu.Bus{}
	bus.Attach(w, rtu.Timing{Char: line.CharTime(), Gap: line.QuietTime()})
	return bus
}

// runRemote listens to an address, and if it is silent looks for SunSpec there.
func (p Probe) runRemote(ctx context.Context) (*Trial, error) {
	address, err := wire.ParseAddress(p.Path, wire.ModbusPort)
	if err != nil {
		return nil, err
	}
	socket, err := wire.Dialer{Address: address}.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	p.Path = address.String()
	line, _ := tty.ParseLine(9600, "8N1") // The settings are constants.
	var attempts []attempt
	switch {
	case p.Ask:
		p.Bauds = []int{line.Baud}
		attempts = p.questions()
	case p.ModbusUnit == nil && !address.RTU:
		trial, err := p.listen(ctx, socket, line)
		if err != nil || trial.Bytes > 0 {
			return p.best(ctx, socket, []attempt{{line, func(context.Context, wire.Wire) (Trial, error) { return trial, err }}})
		}
		fallthrough
	default:
		attempts = p.remoteUnits(socket, address, line)
	}
	return p.best(ctx, socket, attempts)
}

func (p Probe) remoteUnits(socket *wire.Socket, address wire.Address, line tty.Line) (attempts []attempt) {
	client := &tcp.Client{}
	client.Attach(socket)
	var transport modbus.Transport = client
	if address.RTU {
		transport = busOn(socket, line)
	}
	units, ask := sunSpecUnits, p.askSunSpec
	if p.ModbusUnit != nil {
		units, ask = []byte{*p.ModbusUnit}, p.askUnit
	} else if address.RTU {
		units = units[:len(units)-2] // On a line, 0 is a broadcast.
	}
	for i, unit := range units {
		attempts = append(attempts, attempt{line, func(ctx context.Context, _ wire.Wire) (Trial, error) {
			// Some devices hang up on an id that they lack, and some on a client that listens.
			if i > 0 || p.ModbusUnit == nil {
				if err := socket.Redial(ctx); err != nil {
					return Trial{}, err
				}
			}
			trial, err := ask(ctx, tcp.NewRedialer(transport, socket.Redial), Trial{Asked: fmt.Sprint("unit ", unit)}, unit)
			if _, hungUp := errors.AsType[*wire.Problem](err); hungUp && i+1 < len(units) {
				err = nil
			}
			return trial, err
		}})
	}
	return attempts
}
