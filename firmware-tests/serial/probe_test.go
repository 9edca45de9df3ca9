package serial

import (
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestProbePrintsAConfigThatWorks(t *testing.T) {
	t.Parallel()
	g, device := rig.NewGateway(t), rig.NewSerialDevice(t)
	device.Send("temp;hum\r\n")
	rig.Count(t, 20*time.Millisecond, func(int) error {
		_, err := device.Write([]byte("23,5;41\r\n"))
		return err
	})
	result := rig.Run(t, g.Command("serial", "probe", device.Path, "--wait", "1m"))
	if result.Code != 0 || !strings.Contains(result.Stderr, "23,5;41") {
		t.Fatalf("%+v", result)
	}
	g.Configure(result.Stdout)
	g.Start()
	watch(t, g).awaitLatest("serial/sensor", `{"temp":23.5,"hum":41}`)
}

func TestProbeRecognisesSevenBitsWithParity(t *testing.T) {
	t.Parallel()
	g, device := rig.NewGateway(t), rig.NewSerialDevice(t)
	device.Send(strings.Repeat("\x74\xbd\xb2\x33\x8d\x0a", 10)) // t=23, with even parity
	if result := rig.Run(t, g.Command("serial", "probe", device.Path, "--wait", "1s")); !strings.Contains(result.Stdout, "line = \"7E1\"\nformat = \"kv\"") {
		t.Errorf("%+v", result)
	}
}

func TestProbeSaysWhatToTryNext(t *testing.T) {
	t.Parallel()
	g, device := rig.NewGateway(t), rig.NewSerialDevice(t)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{device.Path, "--wait", "10ms"}, 1, "--modbus"},
		{[]string{device.Path + "-not"}, 1, "plug the device in"},
		{[]string{device.Path, "--baud", "0"}, 2, "--baud"},
		{[]string{device.Path, "--modbus", "9", "--baud", "9600", "--wait", "10ms"}, 1, "did not answer"},
	} {
		if result := rig.Run(t, g.Command(append([]string{"serial", "probe"}, c.args...)...)); result.Code != c.code || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("%q: %+v", c.args, result)
		}
	}
}

func TestListPrintsJSON(t *testing.T) {
	t.Parallel()
	if result := rig.Run(t, rig.NewGateway(t).Command("serial", "list", "--json")); result.Code != 0 || !strings.HasPrefix(result.Stdout, "[") {
		t.Errorf("%+v", result)
	}
}
