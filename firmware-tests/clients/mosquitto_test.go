package clients

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func (s *site) tool(t *testing.T, name string, d door, args ...string) *exec.Cmd {
	host, port, err := net.SplitHostPort(d.addr)
	rig.Check(t, err)
	args = append(args, "-h", host, "-p", port)
	if d.tls != nil {
		args = append(args, "--cafile", s.ca.CertFile)
	}
	if d.byCertificate {
		args = append(args, "--cert", s.clientCert.CertFile, "--key", s.clientCert.KeyFile)
	} else {
		args = append(args, "-u", user, "-P", password)
	}
	return exec.Command(rig.Program(t, name), args...)
}

func TestMosquittoPubAndSub(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for _, d := range s.doors {
		if d.scheme[0] == 'w' {
			continue // Before 2.1 the tools have no WebSocket.
		}
		for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
			t.Run(d.name+"/"+version, func(t *testing.T) {
				run := func(name string, args ...string) string {
					t.Helper()
					result := rig.Run(t, s.tool(t, name, d, append(args, "-V", version, "-t", user+"/"+t.Name())...))
					if result.Code != 0 || result.Stderr != "" {
						t.Fatalf("%s %v: exit code %d\n%s", name, args, result.Code, result.Stderr)
					}
					return result.Stdout
				}
				session := []string{"-c", "-i", d.name + version, "-q", "2"}
				run("mosquitto_sub", append(session, "-E")...)
				run("mosquitto_pub", "-q", "1", "-m", "one", "-r")
				run("mosquitto_pub", "-q", "2", "-m", "two")

				// The tool subscribes again, which brings the retained message too.
				got := strings.Fields(run("mosquitto_sub", append(session, "-C", "3", "-F", "%p/qos%q/retain%r")...))
				slices.Sort(got)
				if want := []string{"one/qos1/retain0", "one/qos1/retain1", "two/qos2/retain0"}; !slices.Equal(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
			})
		}
	}
}

// mosquitto_pub at QoS 0 hangs up the moment that it has written.
func TestMosquittoPubLosesNoLastWords(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	watcher := rig.Connect(t, s.Addr, rig.ClientOptions{})
	watcher.Subscribe("#", 0)
	for _, d := range s.doors[:3] {
		topic := user + "/" + d.name
		rig.Run(t, s.tool(t, "mosquitto_pub", d, "-t", topic, "-m", "said", "--will-topic", topic, "--will-payload", "will"))
		watcher.Await(topic, 1)
		watcher.Publish(topic, "end")
		watcher.Await(topic, 2)
		if got := watcher.Payloads(topic); !slices.Equal(got, []string{"said", "end"}) {
			t.Errorf("%s: got %v", d.name, got)
		}
	}
}

func TestMosquittoBridgesIn(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv50"} {
		t.Run(version, func(t *testing.T) {
			const state = "$SYS/broker/connection/barn/state"
			g := rig.StartGateway(t, "")
			here := rig.Connect(t, g.Addr, rig.ClientOptions{})
			here.Subscribe(state, 1)
			here.Subscribe("farm/#", 1)
			here.Send(rig.Message{Topic: "farm/ready", Payload: "yes", QoS: 1, Retain: true})

			mosquitto := rig.StartMosquitto(t, fmt.Sprintf("connection limpet\naddress %s\nremote_clientid barn\n"+
				"bridge_protocol_version %s\ntry_private true\nnotifications true\ntopic farm/# both 1\n", g.Addr, version))
			there := rig.Connect(t, mosquitto.Addr, rig.ClientOptions{})
			there.Subscribe("farm/#", 1)
			here.AwaitPayload(state, func(payload string) bool { return payload == "1" })
			there.Await("farm/ready", 1)

			// An echo of either message would arrive before the answer to it.
			there.Publish("farm/up", "x")
			here.Await("farm/up", 1)
			here.Send(rig.Message{Topic: "farm/down", Payload: "y", QoS: 1, Retain: true})
			there.Await("farm/down", 1)
			there.Publish("farm/end", "z")
			here.Await("farm/end", 1)
			if up, down := len(there.Messages("farm/up")), len(here.Messages("farm/down")); up != 1 || down != 1 {
				t.Errorf("the senders saw their messages %d and %d times", up, down)
			}

			late := rig.Connect(t, mosquitto.Addr, rig.ClientOptions{})
			late.Subscribe("farm/down", 1)
			if !late.Await("farm/down", 1)[0].Retain {
				t.Error("the retain flag did not cross the bridge")
			}

			mosquitto.Kill()
			rig.Eventually(t, "the bridge's will", func() bool {
				states := here.Payloads(state)
				return states[len(states)-1] == "0"
			})
		})
	}
}
