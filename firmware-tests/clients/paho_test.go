package clients

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// largePayload spans many TLS records and WebSocket frames.
var largePayload = strings.Repeat("0123456789", 20000)

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(rig.Patience):
		t.Fatal("no message arrived")
	}
	return value
}

func finish(token paho3.Token) error {
	if !token.WaitTimeout(rig.Patience) {
		return errors.New("timed out")
	}
	return token.Error()
}

func paho3Options(d door, version uint, id string) *paho3.ClientOptions {
	options := paho3.NewClientOptions().AddBroker(d.url()).SetTLSConfig(d.tls).SetProtocolVersion(version).
		SetClientID(id).SetCleanSession(false).SetAutoReconnect(false)
	if !d.byCertificate {
		options.SetUsername(user).SetPassword(password)
	}
	return options
}

func TestPahoForMQTT3(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for _, d := range s.doors {
		for version, name := range map[uint]string{3: "3.1", 4: "3.1.1"} {
			t.Run(d.name+"/"+name, func(t *testing.T) {
				topic := user + "/" + t.Name()
				inbox := make(chan paho3.Message, 8)
				connect := func() paho3.Client {
					options := paho3Options(d, version, d.name+name)
					client := paho3.NewClient(options.SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { inbox <- m }))
					rig.Check(t, finish(client.Connect()))
					t.Cleanup(func() { client.Disconnect(0) })
					return client
				}

				client := connect()
				rig.Check(t, finish(client.Subscribe(topic, 2, nil)))
				for qos := range byte(3) {
					rig.Check(t, finish(client.Publish(topic, qos, false, largePayload)))
					if m := receive(t, inbox); m.Qos() != qos || string(m.Payload()) != largePayload {
						t.Fatalf("sent at QoS %d, got %d bytes at QoS %d", qos, len(m.Payload()), m.Qos())
					}
				}

				client.Disconnect(uint(rig.Patience.Milliseconds()))
				rig.Connect(t, s.Addr, rig.ClientOptions{}).Publish(topic, "while away")
				connect()
				m := receive(t, inbox)
				for m.Duplicate() { // Paho may have left before its last acknowledgement.
					m = receive(t, inbox)
				}
				if string(m.Payload()) != "while away" {
					t.Errorf("got %.20q, want what was queued", m.Payload())
				}
			})
		}
	}
}

func TestPahoForMQTT3IsToldWhyItIsRefused(t *testing.T) {
	t.Parallel()
	d := startSite(t).doors[0]
	err := finish(paho3.NewClient(paho3Options(d, 4, "guesser").SetPassword("wrong")).Connect())
	if !errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) && !errors.Is(err, packets.ErrorRefusedNotAuthorised) {
		t.Errorf("got %v, want a refusal of the login", err)
	}
}

func connectPaho5(ctx context.Context, t *testing.T, d door, inbox chan<- *paho.Publish) *autopaho.ConnectionManager {
	server, err := url.Parse(d.url())
	rig.Check(t, err)
	config := autopaho.ClientConfig{
		ServerUrls: []*url.URL{server}, TlsCfg: d.tls, KeepAlive: 60,
		OnConnectError: func(err error) { t.Error(err) },
		ClientConfig: paho.ClientConfig{
			PacketTimeout: rig.Patience,
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
				inbox <- r.Packet
				return true, nil
			}},
		},
	}
	if !d.byCertificate {
		config.ConnectUsername, config.ConnectPassword = user, []byte(password)
	}
	client, err := autopaho.NewConnection(ctx, config)
	rig.Check(t, err)
	t.Cleanup(func() { <-client.Done() })
	rig.Check(t, client.AwaitConnection(ctx))
	return client
}

func TestPahoForMQTT5(t *testing.T) {
	t.Parallel()
	for _, d := range startSite(t).doors {
		t.Run(d.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			topic, id := user+"/"+d.name, 7
			inbox := make(chan *paho.Publish, 8)
			client := connectPaho5(ctx, t, d, inbox)
			_, err := client.Subscribe(ctx, &paho.Subscribe{
				Subscriptions: []paho.SubscribeOptions{{Topic: "$share/group/" + topic, QoS: 2}},
				Properties:    &paho.SubscribeProperties{SubscriptionIdentifier: &id},
			})
			rig.Check(t, err)

			sent := &paho.PublishProperties{
				ContentType: "text/plain", ResponseTopic: "reply", CorrelationData: []byte{0, 1},
				User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a", Value: "2"}},
			}
			for qos := range byte(3) {
				_, err := client.Publish(ctx, &paho.Publish{Topic: topic, QoS: qos, Payload: []byte(largePayload), Properties: sent})
				rig.Check(t, err)
				m := receive(t, inbox)
				if m.Topic != topic || m.QoS != qos || string(m.Payload) != largePayload {
					t.Fatalf("sent at QoS %d, got %d bytes at QoS %d on %q", qos, len(m.Payload), m.QoS, m.Topic)
				}
				if got := m.Properties; describe(got) != describe(sent) || got.SubscriptionIdentifier == nil || *got.SubscriptionIdentifier != id {
					t.Fatalf("got the properties %+v", got)
				}
			}

			if answer, _ := client.Publish(ctx, &paho.Publish{Topic: "elsewhere", QoS: 1}); answer == nil || answer.ReasonCode != 0x87 {
				t.Errorf("got %+v, want to be told that this is not authorized", answer)
			}
		})
	}
}

func describe(p *paho.PublishProperties) string {
	return fmt.Sprintf("%q %q %x %q", p.ContentType, p.ResponseTopic, p.CorrelationData, p.User)
}

func TestPahoLearnsOfTakeoverAndShutdown(t *testing.T) {
	t.Parallel()
	g := rig.StartGateway(t, "")
	first := rig.Connect(t, g.Addr, rig.ClientOptions{ID: "twin"})
	second := rig.Connect(t, g.Addr, rig.ClientOptions{ID: "twin"})
	g.Stop()
	rig.Eventually(t, "both to be told", func() bool { return first.DisconnectReason() != 0 && second.DisconnectReason() != 0 })
	if got := []byte{first.DisconnectReason(), second.DisconnectReason()}; !slices.Equal(got, []byte{0x8e, 0x8b}) {
		t.Errorf("the reasons were % x", got)
	}
}
