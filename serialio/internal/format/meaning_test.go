package format

import (
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// measurements records a reading as "name=value unit" for each field, and a reject as "! reason".
type measurements struct{ transcript }

func (m *measurements) Reading(r telemetry.Reading, _ []byte) {
	var fields []string
	for _, f := range r.Fields {
		fields = append(fields, strings.TrimSpace(f.Name+"="+string(f.AppendJSON(nil))+" "+f.Unit))
	}
	m.transcript = append(m.transcript, strings.Join(fields, "; "))
}

func expectMeasured(t *testing.T, name string, o Options, input string, want ...string) {
	t.Helper()
	d, got := newDecoder(t, name, o), &measurements{}
	d.Silence(got)
	d.Feed([]byte(input), time.Time{}, got)
	if d.Silence(got); !got.matches(want) {
		t.Errorf("%s: %q\n got %q\nwant %q", name, input, got.transcript, want)
	}
}

func TestAWordAfterANumberIsItsUnit(t *testing.T) {
	for cell, want := range map[string]string{
		"      -120.35 gn ": "-120.35 gn", "3.2 ozt": "3.2 ozt", "12.50dwt": "12.5 dwt", "7 pcs": "7 pcs", "5.1 mmol/L": "5.1 mmol/L",
		"12.5KG": "12.5 kg", "2 days": "2 d", "1.2 KW": "1.2 kW", "23.5C": "23.5 °C", "74 degF": "74 °F", "998 mV": "998 mV", "12 ug/m3": "12 µg/m³", "2kg/h": "2 kg/h", "nan °C": "null °C",
		"1.50-": "-1.5", "1.50- kg": "-1.5 kg", "1.50-kg": "-1.5 kg", "2+": "2", "17.25.": "17.25", "19.8 (C)": "19.8 °C", "52 % [ok]": "52 %",
		"19.80°C 67.64°F": "19.8 °C", "19.8 C (67.6 F)": "19.8 °C", "20C / 68F": "20 °C", "1013 hPa 29.92 inHg": "1013 hPa", "0 C 32 F": "0 °C",
	} {
		expectMeasured(t, "csv", Options{Columns: []string{"v"}}, cell+"\r\n", "v="+want)
	}
	for _, cell := range []string{"5 ft 3 in", "1 lb 12 oz", "1 h 58 min", "20 C 40 %", "20 C 90 F", "3 May", "10 pm", "12 AB", "1.5 k", "5d", "5G", "12 NW", "200 OK", "1.10 beta", "12 B", "1.50-2", "-1-", "4 of 7"} {
		expectMeasured(t, "csv", Options{Columns: []string{"n", "v"}}, "1,"+cell+"\r\n", `n=1; v="`+cell+`"`)
	}
	expectMeasured(t, "csv", Options{}, "t,h,n\ndegC,[%],-\n1,2,3\n1 F,2,3\n", "t=1 °C; h=2 %; n=3", "t=1 °F; h=2 %; n=3")
}

func TestLinesMeantForPeople(t *testing.T) {
	for line, want := range map[string]string{
		"Accel X: 0.20, Y: -0.45, Z: 9.78 m/s^2":          "Accel X=0.2 m/s²; Accel Y=-0.45 m/s²; Accel Z=9.78 m/s²",
		"Gyro X: 0.01, Y: 0.03, Z: -0.02 deg/s":           "Gyro X=0.01 °/s; Gyro Y=0.03 °/s; Gyro Z=-0.02 °/s",
		"Mag: x=1 y=2 z=3":                                "Mag x=1; Mag y=2; Mag z=3",
		"Acc X: 1 Y: 2  Rot X: 3 Y: 4  Temp: 20":          "Acc X=1; Acc Y=2; Rot X=3; Rot Y=4; Temp=20",
		"Voltage L1: 230 V, L2: 231 V, L3: 229 V":         "Voltage L1=230 V; Voltage L2=231 V; Voltage L3=229 V",
		"Angle roll: 1, pitch: 2":                         "Angle roll=1; Angle pitch=2",
		"Heat index: 24, RH: 40":                          "Heat index=24; RH=40",
		"Sensor A: 1, T: 20":                              "Sensor A=1; T=20",
		"Soil T: 20, U: 45 %":                             "Soil T=20; U=45 %",
		"x: 1, y: 2":                                      "x=1; y=2",
		"RH: 52.00%  Temp: 19.80°C 67.64°F":               "RH=52 %; Temp=19.8 °C",
		"Temp: 19.80°C 67.64°F RH: 52%":                   "Temp=19.8 °C; RH=52 %",
		"Temp: 19.8 C ~ RH: 52.0 %":                       "Temp=19.8 °C; RH=52 %",
		"Temp: 19.8 - RH: 52 / P: 1013 hPa -- n: 1":       "Temp=19.8; RH=52; P=1013 hPa; n=1",
		"Temp: 23.5 Heat index: 24":                       "Temp=23.5; Heat index=24",
		"Weight: 12 gn Tare: 3 gn":                        "Weight=12 gn; Tare=3 gn",
		"Count: 7 pcs Unit weight: 3 g":                   "Count=7 pcs; Unit weight=3 g",
		"Gross: 15 Net Weight: 12":                        "Gross=15; Net Weight=12",
		"t: 20 soil RH: 41 heat index: 24":                "t=20; soil RH=41; heat index=24",
		"n: 20 PV Power: 41 W":                            "n=20; PV Power=41 W",
		"w=12.5 gn t=3":                                   "w=12.5 gn; t=3",
		"Reading of the probe 2 (slot 1) is: 17.25":       "Reading of the probe 2 (slot 1) is=17.25",
		"n: 1, The level of the second tank now is: 17 m": "n=1; The level of the second tank now is=17 m",
		"Dust > 0.5um / 0.1L air:188":                     "Dust > 0.5um / 0.1L air=188",
		"0.5um: 188, 2.5um: 12":                           "0.5um=188; 2.5um=12",
		"20;4B;Acme;ID=7A01;HUM=58;":                      `ID="7A01"; HUM=58`,
		"12:30:05.123 -> t=1":                             "t=1",
		"at: 2026-03-15T10:15:30":                         `at="2026-03-15T10:15:30"`,
		"Could not find the sensor on bus 1: retrying":    "! not a name",
	} {
		expectMeasured(t, "kv", Options{}, line+"\r\n", want)
	}
}

func TestNMEAFromOldTalkers(t *testing.T) {
	expectMeasured(t, "nmea", Options{}, "$GPGGA,091500,4530.000000,N,01215.000000,W,2,,,,,,,*69\r\n",
		`type="GGA"; talker="GP"; time="09:15:00"; fix=true; latitude=45.5 °; longitude=-12.25 °; altitude=null m; quality=2; `+
			"satellites=null; hdop=null; geoid_separation=null m")
	expectMeasured(t, "nmea", Options{}, signNMEA("$GPVTG,84.4,T,,M,10.0,N"), `type="VTG"; talker="GP"; fix=true; speed=5.144 m/s; course=84.4 °; magnetic_course=null °`)
	const wind = "$IIMWV,215,R,7.40,N,A"
	expect(t, "nmea", Options{}, wind+"\r\n", `! checksum = "optional"`)
	expect(t, "nmea", Options{ChecksumOptional: true}, wind+"\r\n"+wind+"*00\r\n"+wind+"*0\r\n",
		`{"type":"MWV","talker":"II","fields":[215,"R",7.4,"N","A"]}`, "! wrong checksum", "! damaged")
}

func TestVEDirectUnits(t *testing.T) {
	expectMeasured(t, "vedirect", Options{}, signVE("\r\nV\t12800\r\nSOC\t987\r\nH19\t1234\r\nTTG\t---\r\nCS\t3"),
		"V=12800 mV; SOC=987 ‰; H19=1234 0.01 kWh; TTG=null min; CS=3")
}
