package format

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/serialio/internal/crc"
	"github.com/limpet-mqtt/limpet/serialio/internal/number"
)

func TestTelegramLines(t *testing.T) {
	filler := strings.Repeat("\xff", 16)
	for line, want := range map[string]string{
		"1-0:1.8.0(004210500*Wh)":                    "energy_import=4210.5 kWh",
		"1-0:2.8.2(0004.2105*MWh)":                   "energy_export_tariff2=4210.5 kWh",
		"1-0:1.7.0(000000412*W)":                     "power_import=0.412 kW",
		"1-0:31.7.0(001500*mA)":                      "current_l1=1.5 A",
		"1-0:1.8.0*255(00001500.2500000*kWh)":        "energy_import=1500.25 kWh",
		"1-0:01.08.00.255(1*KWH)":                    "energy_import=1 kWh",
		"1.8.0(5*m3)":                                "1.8.0=5 m³",
		"1.8.0*01(7*kWh)":                            "1.8.0*01=7 kWh",
		"1-0:1.8.0(12x4*kWh)":                        "energy_import=null kWh",
		"1-0:14.7.0(49.98*Hz)":                       "1-0:14.7.0=49.98 Hz",
		"0-1:24.5.0(1.5*m3/h)":                       "0-1:24.5.0=1.5 m³/h",
		"0-1:24.2.1(632525252525W)(00000.000)":       "mbus1_reading=null; mbus1_reading_time=null",
		"0-2:24.2.1(000101000000W)(00000.000*m3)":    "mbus2_reading=null m³; mbus2_reading_time=null",
		"0-1:24.2.1(260315101000S)(00000.000*m3)":    `mbus1_reading=0 m³; mbus1_reading_time="2026-03-15T10:10:00"; mbus1_reading_time_dst=true`,
		"0-1:24.2.1(632525252525W)(00012.000*m3)":    "mbus1_reading=12 m³; mbus1_reading_time=null",
		"0-0:1.0.0(251026021000S)":                   `time="2025-10-26T02:10:00"; time_dst=true`,
		"0-0:1.0.0(251026021000W)":                   `time="2025-10-26T02:10:00"; time_dst=false`,
		"0-0:96.13.0(" + filler + ")":                "message=null",
		"0-0:96.13.0(FFFFFFFFFFFFFFFFFFFFFFFF)":      "message=null",
		"1.8.1(1*kWh)1.8.2(2*kWh)":                   "energy_import_tariff1=1 kWh; energy_import_tariff2=2 kWh",
		"C.1.6(AB12)\r\nwhat?\r\n1.8.0(1\r\nF.F(00)": `C.1.6="AB12"; F.F="00"`,
	} {
		body := "/XYZ5\r\n\r\n" + line + "\r\n!"
		expectMeasured(t, "dsmr", Options{}, signP1(body), `model="XYZ5"; `+want)
		expectMeasured(t, "dsmr", Options{}, body+"\r\n", `model="XYZ5"; `+want)
	}
	expectMeasured(t, "dsmr", Options{}, signP1("/XYZ5\r\n0-0:96.13.0(Hi"+filler+")\r\n!"), `model="XYZ5"; message="Hi"`)
}

const (
	iecIdentification = "/ISk5MT174-0000\r\n"
	iecLines          = "0.9.1(091500)\r\nC.1.6(AB12)\r\nF.F(00000000)\r\n1.8.1(0004200.125*kWh)\r\n1-1:16.7.0(-120*W)\r\n"
)

func signIEC(lines string) string {
	block := lines + "!\r\n\x03"
	return iecIdentification + "\x02" + block + string([]byte{xor([]byte(block)) & 0x7F})
}

func TestIEC62056(t *testing.T) {
	const want = `{"model":"ISk5MT174-0000","0.9.1":"091500","C.1.6":"AB12","F.F":"00000000","energy_import_tariff1":4200.125,"power":-0.12}`
	good, unchecked := signIEC(iecLines), iecIdentification+"\x02"+iecLines+"!\r\n"
	expect(t, "iec62056", Options{}, "/?!\r\n"+good+good, want, want)
	expect(t, "iec62056", Options{}, strings.Replace(good, "\x02", "\x06050\r\n\x02", 1), want)
	expect(t, "iec62056", Options{}, strings.Replace(good, "4200", "4300", 1)+good[:50]+good, "! check byte", "! broke off", want)
	expect(t, "iec62056", Options{}, unchecked+unchecked+pause, want, want)
	expect(t, "iec62056", Options{}, good+unchecked+pause, want, "! missing")
	expect(t, "iec62056", Options{}, iecIdentification+"\r\n"+iecLines+"!\r\n", want)
	expect(t, "iec62056", Options{}, iecIdentification+iecLines+iecLines+"!\r\n", "! twice")
	expect(t, "dsmr", Options{}, good, strings.Replace(want, `"power":-0.12`, `"1-1:16.7.0":-120`, 1))

	for b := range byte(128) { // The check byte may be any, also a slash or a line end.
		for pad := byte('@'); pad < 0x7F; pad++ {
			if telegram := signIEC("C.1.0(" + string([]byte{'x', pad, '0' | b&15}) + ")\r\n"); telegram[len(telegram)-1] == b {
				if got := play(newDecoder(t, "iec62056", Options{}), telegram+good, 1); len(got) != 2 || got[0][0] != '{' || got[1] != want {
					t.Errorf("with the check byte %02X: %q", b, got)
				}
			}
		}
	}
}

func unhex(text string) string {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return string(data)
}

// signSML wraps messages for transport.
func signSML(messages string) string {
	padding := -len(messages) & 3
	frame := smlStart
	for word := range slices.Chunk([]byte(messages+strings.Repeat("\x00", padding)), 4) {
		if frame += string(word); string(word) == smlEscape {
			frame += smlEscape
		}
	}
	signed := append([]byte(frame+smlEscape), smlEnd, byte(padding))
	return string(binary.LittleEndian.AppendUint16(signed, uint16(crc.X25.Sum(signed))))
}

// smlMessages opens, lists the entries of the meter with that id, and closes.
func smlMessages(id string, entries ...string) string {
	message := func(body string) string { return "76 03 0001 6200 6200 72" + body + "63 0000 00" }
	list := "630701 77 01 0B" + id + "01 01 " + hex.EncodeToString([]byte{0x70 | byte(len(entries))}) + strings.Join(entries, "") + "01 01"
	return unhex(message("630101 76 01 01 01 01 01 01") + message(list) + message("65 00000201 71 01"))
}

const (
	acmeID    = "0A01 41434D 00 00BC614E"
	smlPower  = "77 07 0100100700FF 01 01 621B 5200 55000000A8 01"
	smlEnergy = "77 07 0100010800FF 641C0104 72 6201 6500000010 621E 52FF 59 00000000028278A8 01"
)

func TestSML(t *testing.T) {
	for entry, want := range map[string]string{
		smlPower:  "power=0.168 kW",
		smlEnergy: "energy_import=4210.5 kWh",
		"77 07 0100100700FF 01 01 621B 52FE 54 FF8B28 01":                          "power=-0.29912 kW",
		"77 07 0100020800FF 01 6500000010 621E 5203 6207 01":                       "energy_export=7 kWh",
		"77 07 0100200700FF 01 01 6223 52FF 6308FD 01":                             "voltage_l1=230.1 V",
		"77 07 01000E0700FF 01 01 622C 52FF 6301F4 01":                             "frequency=50 Hz",
		"77 07 0100010800FF 01 01 621E 5200 01 01":                                 "energy_import=null kWh",
		"77 07 0100600100FF 01 01 01 01 0B" + acmeID + "01":                        `equipment_id="1ACM0012345678"`,
		"77 07 8181C78203FF 01 01 01 01 04 41434D 01":                              `manufacturer="ACM"`,
		"77 07 0100510701FF 01 01 6208 5200 6278 01":                               "1-0:81.7.1=120 °",
		"77 07 0100605A02FF 01 01 01 01 8102" + strings.Repeat("1B", 16) + "01":    `1-0:96.90.2="` + strings.Repeat("1b", 16) + `"`,
		"77 07 0100100700FF 01 01 621B 5200 8F8F8F8F8F8F8F8F8F8F0F 01":             "! past its end",
		"77 07 0100100700FF 01 01 621B 5200 " + strings.Repeat("71", 40) + "01 01": "! nested",
	} {
		expectMeasured(t, "sml", Options{}, signSML(smlMessages(acmeID, entry)), want)
	}
}

func TestSMLEscapes(t *testing.T) {
	const data = "1B1B1B1B 01010101 1B1B1B1B 1A"
	for _, pad := range []string{"", "00", "0000", "000000"} {
		messages := smlMessages(acmeID, "77 07 0100605A02FF 01 01 01 01 81"+hex.EncodeToString([]byte{byte(len(pad)/2 + 1)})+"0000"+pad+data+"01")
		if strings.Index(messages, smlEscape)%4 == 0 { // Only a whole word is doubled.
			expectMeasured(t, "sml", Options{}, signSML(messages), `1-0:96.90.2="0000`+pad+hex.EncodeToString([]byte(unhex(data)))+`"`)
			return
		}
	}
	t.Error("no padding aligned it")
}

func TestSMLFromMetersThatOmitTheSignByte(t *testing.T) {
	const entry = "77 07 0100100700FF 01 01 621B 52FE 53 8B28 01"
	for serial, want := range map[string]string{"0280DE81": "0.35624", "03473BC1": "0.35624", "03938701": "-0.29912"} {
		expectMeasured(t, "sml", Options{}, signSML(smlMessages("0A01 445A47 00"+serial, entry)), "power="+want+" kW")
	}
}

func TestSMLFindsTheNextGoodFrame(t *testing.T) {
	const want = `{"power":0.168}`
	good := signSML(smlMessages(acmeID, smlPower))
	for cut := len(smlStart); cut < len(good); cut++ {
		expect(t, "sml", Options{}, good[:cut]+good+pause, "! ", want)
		expect(t, "sml", Options{}, good[cut:]+good, "! ", want)
	}
	expect(t, "sml", Options{}, strings.Replace(good, "\xa8", "\xa9", 1)+good, "! wrong CRC", want)
	expect(t, "sml", Options{}, good[:41]+good[:50]+good, "! broke off", "! broke off", want)
	expect(t, "sml", Options{MaxLength: 200}, smlStart+strings.Repeat("x", 1000)+good, "! max_length", want)
}

func checksum(name string) Checksum {
	c, err := ParseChecksum(name)
	if err != nil {
		panic(err)
	}
	return c
}

// fixedLayout reads AA C0, two values, their sum and AB.
func fixedLayout() Options {
	return Options{Layout: &Layout{
		Header: []byte{0xAA, 0xC0}, Trailer: []byte{0xAB}, Length: 8, Checksum: checksum("sum8"), ChecksumFrom: 2,
		Values: []LayoutValue{
			{Cell: Cell{At: 2, Size: 2, Encoding: number.Signed, Little: true}, Name: "t", Scale: 0.1, Unit: "°C", Invalid: []float64{0x8000}},
			{Cell: Cell{At: 4, Size: 2}, Name: "on", Bit: new(8), Scale: 1},
		},
	}}
}

// statedLayout reads 7E, a length, a value, anything, and a CRC.
func statedLayout() Options {
	return Options{Layout: &Layout{
		Header: []byte{0x7E}, Stated: &Cell{At: 1, Size: 2}, Length: 5, Checksum: checksum("crc16-modbus"), ChecksumLittle: true,
		Values: []LayoutValue{{Cell: Cell{At: 3, Size: 4, Encoding: number.Float}, Name: "v", Scale: 1}},
	}}
}

func signStated(data string) string {
	frame := append(binary.BigEndian.AppendUint16([]byte{0x7E}, uint16(len(data))), data...)
	return string(binary.LittleEndian.AppendUint16(frame, uint16(crc.Modbus.Sum(frame))))
}

func TestBinaryOfFixedLength(t *testing.T) {
	const want = `{"t":-10.1,"on":true}`
	good := unhex("AA C0 9BFF 0100 9B AB")
	expectMeasured(t, "binary", fixedLayout(), good+unhex("AA C0 0080 0000 80 AB"), "t=-10.1 °C; on=true", "t=null °C; on=false")
	expect(t, "binary", fixedLayout(), "noise\xaa"+good+"more"+pause+"again"+good, "! start no frame", want, "! start no", "! start no", want)
	expect(t, "binary", fixedLayout(), strings.Replace(good, "\xff", "\xfe", 1)+good, "! wrong checksum", want)
	for cut := 1; cut < len(good); cut++ {
		expect(t, "binary", fixedLayout(), good[:cut]+good+good, "! ", want, want)
		expect(t, "binary", fixedLayout(), good[:cut]+pause+good[cut:], want)
	}
	unchecked := fixedLayout()
	unchecked.Layout.Checksum, unchecked.Layout.Trailer = checksum("none"), nil
	expect(t, "binary", unchecked, good[:3]+pause+good, "! broke off", want)
}

func TestBinaryOfStatedLength(t *testing.T) {
	const want = `{"v":230.5}`
	good := signStated(unhex("43668000 7E7E"))
	expect(t, "binary", statedLayout(), good+signStated(unhex("43668000")), want, want)
	expect(t, "binary", statedLayout(), unhex("7E FFFF")+good, "! cannot be", want)
	expect(t, "binary", statedLayout(), unhex("7E 03F0")+good+good+pause+good, "! broke off", want, want, want)
	expect(t, "binary", statedLayout(), signStated("ab")+good, "! no room", want)
}

func TestGuessMeters(t *testing.T) {
	for want, data := range map[string]string{"sml": "xx" + signSML(smlMessages(acmeID, smlPower)), "iec62056": signIEC(iecLines)} {
		if g := (Capture{Data: []byte(data)}).Guess(); g == nil || g.Format.Name != want {
			t.Errorf("%s was taken for %+v", want, g)
		}
	}
}

func FuzzSML(f *testing.F) {
	fuzzFormat(f, "sml", Options{}, signSML, smlMessages(acmeID, smlPower, smlEnergy))
}

func FuzzIEC62056(f *testing.F) { fuzzFormat(f, "iec62056", Options{}, signIEC, iecLines) }

func FuzzBinary(f *testing.F) {
	fuzzFormat(f, "binary", statedLayout(), signStated, unhex("43668000"), unhex("7E 0100 7E 0002")+pause)
}
