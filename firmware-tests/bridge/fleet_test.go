package bridge

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A backend is the fleet's consumer: a persistent MQTT 3.1.1 session, the only
// version that NATS speaks.
type backend struct {
	mu  sync.Mutex
	got map[string]map[int]bool
}

func startBackend(t *testing.T, addr string) *backend {
	b := &backend{got: map[string]map[int]bool{}}
	options := paho3.NewClientOptions().AddBroker("tcp://" + addr).SetClientID("backend").SetCleanSession(false).
		SetProtocolVersion(4).SetMaxReconnectInterval(time.Second).SetDefaultPublishHandler(b.record)
	rig.Eventually(t, "the backend to subscribe", func() bool {
		client := paho3.NewClient(options)
		if token := client.Connect(); token.Wait() && token.Error() != nil {
			return false
		}
		token := client.Subscribe("sites/#", 1, nil).(*paho3.SubscribeToken)
		if !token.WaitTimeout(10*time.Second) || token.Result()["sites/#"] != 1 || token.Error() != nil {
			client.Disconnect(0)
			return false
		}
		t.Cleanup(func() { client.Disconnect(0) })
		return true
	})
	return b
}

func (b *backend) record(_ paho3.Client, m paho3.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.got[m.Topic()] == nil {
		b.got[m.Topic()] = map[int]bool{}
	}
	b.got[m.Topic()][rig.Number(string(m.Payload()))] = true
}

// missing returns the numbers up to last that a gateway has not delivered.
func (b *backend) missing(gateway, last int) (numbers []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	got := b.got[fmt.Sprintf("sites/gw%d/%s", gateway, readings)]
	for n := 1; n <= last; n++ {
		if !got[n] {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func TestFleetSurvivesTheLossOfAClusterNode(t *testing.T) {
	t.Parallel()
	nodes := rig.StartNATSCluster(t)
	consumer := startBackend(t, nodes[0].Addr)
	gateways := make([]*rig.Gateway, 20)
	for i := range gateways {
		url := func(offset int) string { return "mqtt://" + nodes[(i+offset)%len(nodes)].Addr }
		gateways[i] = rig.StartGateway(t, fmt.Sprintf(`
			node_id = "gw%d"
			[[bridge]]
			name = "fleet"
			urls = [%q, %q, %q]
			max_backoff = "1s"
			ack_timeout = "5s"
			[[bridge.out]]
			filter = "sensors/#"
			remote_prefix = "sites/{node_id}/"
			`, i, url(0), url(1), url(2)))
	}
	var sensors []*rig.Counter
	for _, g := range gateways {
		if s := awaitStatus(t, g, "fleet", isUp); s.Protocol != "3.1.1" {
			t.Fatalf("connected with MQTT %s", s.Protocol)
		}
	}
	for _, g := range gateways {
		sensors = append(sensors, connect(t, g.Addr).Count(readings, 20*time.Millisecond))
	}
	awaitAll := func(what string, last func(*rig.Counter) int) {
		for i, sensor := range sensors {
			n := last(sensor)
			rig.Eventually(t, fmt.Sprintf("readings 1 to %d of gateway %d %s", n, i, what), func() bool { return len(consumer.missing(i, n)) == 0 })
		}
	}
	awaitAll("before the kill", func(*rig.Counter) int { return 30 })

	nodes[2].Kill()
	sensors[2].Advance(10)
	for i := 2; i < len(gateways); i += len(nodes) {
		awaitStatus(t, gateways[i], "fleet", func(s status) bool { return isUp(s) && !strings.HasSuffix(s.URL, nodes[2].Addr) })
	}
	sensors[2].Advance(10)
	for _, sensor := range sensors {
		sensor.Stop()
	}
	awaitAll("after the kill", (*rig.Counter).Last)
	for _, g := range gateways {
		if s := awaitStatus(t, g, "fleet", func(s status) bool { return s.SpoolMessages == 0 }); s.DeadLetters > 0 {
			t.Errorf("a failing node set messages aside: %+v", s)
		}
	}
}
