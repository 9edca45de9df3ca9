package bridge

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// A service is a stand-in for a hosted broker. It enforces the service's
// documented limits, written out again here, and announces none of them.
type service struct {
	inflight, inflightBytes int
	perSecond               int
	packetSize              int
	topicBytes, topicLevels int
	clientCert              bool
	alpn                    string
	login                   func(*visit) error
	publish                 func(*mqtt.Publish) error
	subscribe               func(*mqtt.Subscribe) error
}

// standIn makes a cloud behave as the service, and returns the edit by which a
// bridge reaches it. Each breach of a limit fails the test.
func (s *site) standIn(c *remote, limits service) func(*Settings) {
	judge := func(err error) answer {
		if err != nil {
			s.Error(err)
			return hangUp
		}
		return accept
	}
	id := newIdentity(s, time.Now())
	trust := c.secure(id)
	c.set(func(h *habits) {
		h.roundTrip = 300 * time.Millisecond
		if limits.clientCert {
			h.tls.ClientAuth = tls.RequireAnyClientCert
		}
		h.tls.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName != "cloud.test" || strings.Join(hello.SupportedProtos, ",") != limits.alpn {
				s.Errorf("SNI %q, ALPN %q", hello.ServerName, hello.SupportedProtos)
			}
			return nil, nil
		}
		h.onConnect = func(v *visit) answer { return judge(errors.Join(breach(v.Bridge, "the bridge bit"), limits.login(v))) }
		h.onPublish = func(v *visit, p *mqtt.Publish) answer { return judge(limits.check(v, p)) }
		if limits.subscribe != nil {
			h.onSubscribe = func(_ *visit, p *mqtt.Subscribe) answer { return judge(limits.subscribe(p)) }
		}
	})
	return func(s *Settings) {
		trust(s)
		if limits.clientCert {
			s.CertFile, s.KeyFile = id.certFile, id.keyFile
		}
	}
}

func breach(happened bool, what string) error {
	if happened {
		return errors.New("the service does not take " + what)
	}
	return nil
}

func (l *service) check(v *visit, p *mqtt.Publish) error {
	over := func(n, limit int, what string) error { return breach(limit > 0 && n > limit, fmt.Sprint(n, " ", what)) }
	name, taken := string(p.Topic), v.cloud.taken
	if rest, ok := strings.CutPrefix(name, "$aws/rules/store/"); ok {
		name = rest
	}
	recent := taken[max(0, len(taken)-l.perSecond):]
	err := errors.Join(
		breach(p.QoS > 1 || p.Dup || p.TopicAlias != 0, "QoS 2, DUP or aliases"),
		breach(l.perSecond > 0 && len(recent) == l.perSecond && time.Since(recent[0].at) < time.Second, "that rate"),
		breach(l.inflightBytes > 0 && v.unacked > 1 && v.unackedBytes > l.inflightBytes, "that many bytes in flight"),
		over(v.unacked, l.inflight, "in flight"), over(p.Size(v.Version), l.packetSize, "bytes"),
		over(len(name), l.topicBytes, "bytes of topic"), over(strings.Count(name, "/")+1, l.topicLevels, "levels"),
	)
	if l.publish != nil {
		err = errors.Join(err, l.publish(p))
	}
	return err
}

// drainThrough sends a backlog with some messages at its head that the service would not take.
func (s *site) drainThrough(c *remote, undeliverable ...edge.Message) {
	s.Helper()
	s.publish(append(slices.Clone(undeliverable), readings(1, 400)...)...)
	s.awaitDrained()
	same(s, c.numbers(), span(1, 400)...)
	equal(s, "dead letters", len(s.deadLetters()), len(undeliverable))
	equal(s, "connects", s.status().Connects, 1)
}

var (
	deepTopic = message("sensors/1/2/3/4/5/6/7/8", "deep")
	longTopic = message("sensors/"+strings.Repeat("x", 250), "long")
)

func plainSubscription(p *mqtt.Subscribe) error {
	return breach(len(p.Subscriptions) > 8 || p.ID != 0 || p.Subscriptions[0].QoS > 1, "that SUBSCRIBE")
}

func TestAWSIoT(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		var lastConnect time.Time
		reach := s.standIn(cloud, service{
			inflight: 100, perSecond: 100, packetSize: 128 << 10, topicBytes: 256, topicLevels: 8,
			clientCert: true, alpn: "x-amzn-mqtt-ca", subscribe: plainSubscription,
			login: func(v *visit) error {
				defer func() { lastConnect = time.Now() }()
				return breach(time.Since(lastConnect) < time.Second || v.SessionExpiry > 7*86400, "that CONNECT")
			},
		})
		s.apply(config(reach, withCommands, func(s *Settings) {
			s.Preset, s.URLs, s.MaxBackoff = "aws-iot", []string{"mqtts://cloud.test:443"}, 10*time.Millisecond
			s.Out = append(s.Out, rule("bulk/#", func(r *Rule) { r.RemotePrefix = "$aws/rules/store/" }))
		}))
		s.drainThrough(cloud, padded(0, 128<<10), deepTopic, longTopic)

		s.publish(message("bulk/2/3/4/5/6/7/8", "ingested"))
		s.awaitDrained()
		equal(s, "last", cloud.seen()[400], "$aws/rules/store/bulk/2/3/4/5/6/7/8=ingested")
		cloud.set(func(h *habits) { h.lifetime = 400 * time.Millisecond })
		cloud.cut(nil)
		settle()
	})
}

func TestAzureEventGrid(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		var subscribes []arrival
		reach := s.standIn(cloud, service{
			inflight: 100, inflightBytes: 64 << 10, perSecond: 1000, packetSize: 512 << 10, topicBytes: 256, topicLevels: 8,
			clientCert: true,
			login:      func(v *visit) error { return breach(v.User != "gw-auth" || v.SessionExpiry > 8*3600, "that CONNECT") },
			publish:    func(p *mqtt.Publish) error { return breach(p.Retain && len(p.Payload) > 64<<10, "so much to retain") },
			subscribe: func(p *mqtt.Subscribe) error {
				subscribes = append(subscribes, arrival{at: time.Now()})
				return errors.Join(plainSubscription(p), breach(busiestSecond(subscribes) > 5, "so many requests a second"))
			},
		})
		cloud.set(func(h *habits) { h.roundTrip = 20 * time.Millisecond })
		s.apply(config(reach, func(s *Settings) {
			s.Preset, s.Username = "azure-event-grid", "gw-auth"
			for n := range 12 {
				s.In = append(s.In, rule(fmt.Sprint("cmd/", n)))
			}
		}))
		s.publish(slices.Repeat([]edge.Message{message("sensors/photo", strings.Repeat("x", 20_000))}, 20)...)
		s.publish(retained("sensors/map", strings.Repeat("x", 100_000)))
		s.drainThrough(cloud, padded(0, 512<<10), deepTopic, longTopic)
		settle()
		equal(s, "subscriptions", len(cloud.asked()), 12)
	})
}

const exampleDeviceKey = "ZXhhbXBsZS1rZXk="

// hubLogin checks a login as IoT Hub does, and hangs up when its token expires.
func hubLogin(v *visit) error {
	token, err := url.ParseQuery(strings.TrimPrefix(string(v.Password), "SharedAccessSignature "))
	expiry, _ := strconv.ParseInt(token.Get("se"), 10, 64)
	mac := hmac.New(sha256.New, []byte("example-key"))
	mac.Write([]byte("cloud.test%2Fdevices%2Fgw\n" + token.Get("se")))
	time.AfterFunc(time.Until(time.Unix(expiry, 0)), func() { v.conn.Close() })
	return errors.Join(err,
		breach(v.Version != mqtt.V311 || v.ClientID != "gw" || v.User != "cloud.test/gw/?api-version=2021-04-12", "that CONNECT"),
		breach(token.Get("sr") != "cloud.test/devices/gw" || token.Get("sig") != base64.StdEncoding.EncodeToString(mac.Sum(nil)), "that token"),
		breach(expiry <= time.Now().Unix(), "an expired token"))
}

func TestAzureIoTHub(t *testing.T) {
	const events, devicebound = "devices/gw/messages/events/", "devices/gw/messages/devicebound/"
	onSite(t, habits{}, func(s *site, cloud *remote) {
		reach := s.standIn(cloud, service{
			inflight: 16, perSecond: 100, packetSize: 256 << 10, login: hubLogin,
			publish: func(p *mqtt.Publish) error {
				bag, ok := strings.CutPrefix(string(p.Topic), events)
				return breach(!ok || strings.Contains(bag, "/"), "that topic")
			},
			subscribe: func(p *mqtt.Subscribe) error {
				return breach(p.Subscriptions[0].Filter != devicebound+"#", "that filter")
			},
		})
		local := s.listen("hub/#")
		s.apply(config(reach, func(s *Settings) {
			s.Preset, s.Password, s.StatusTopic = "azure-iot-hub", exampleDeviceKey, "state"
			s.In = []Rule{rule("#", func(r *Rule) { r.LocalPrefix = "hub/" })}
		}))
		s.drainThrough(cloud, padded(0, 256<<10))

		time.Sleep(50 * time.Hour) // two tokens expire
		equal(s, "connects", s.status().Connects, 3)
		rich := message("sensors/room 1", "{}")
		rich.Properties = (&mqtt.Properties{ContentType: "application/json", User: []mqtt.UserProperty{{Key: "unit", Value: "°C"}}}).Append(nil)
		s.publish(rich)
		cloud.push(command(1, devicebound+"%24.mid=7&topic=cmd%2Frelay&by=ops", "on"), command(2, devicebound+"%24.mid=8&bad=%00", "hello"))
		settle()
		equal(s, "last", cloud.seen()[cloud.count()-1], events+"topic=sensors%2Froom%201&%24.ct=application%2Fjson&unit=%C2%B0C={}")
		same(s, local.seen(), "hub/cmd/relay=on", "hub/devicebound=hello")
		same(s, local.all()[0].Properties, mqtt.AppendUserProperty(nil, "by", "ops")...)
	})
}

func TestHubRefusalMentionsAnUnsetClock(t *testing.T) {
	onSite(t, habits{onConnect: func(*visit) answer { return answer(mqtt.NotAuthorized) }}, func(s *site, _ *remote) {
		s.apply(config(func(s *Settings) { s.Preset, s.Password = "azure-iot-hub", exampleDeviceKey }))
		s.awaitState(Down) // the fake clock starts in 2000
		mentions(s, s.status().Cause, "clock is unset")
	})
}

func TestHiveMQCloud(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		reach := s.standIn(cloud, service{
			inflight: 10, packetSize: 5_000_000,
			login: func(v *visit) error { return breach(v.User != "gw" || string(v.Password) != "secret", "that login") },
		})
		s.apply(config(reach, func(s *Settings) { s.Preset, s.Username, s.Password, s.In = "hivemq-cloud", "gw", "secret", s.Out }))
		s.drainThrough(cloud)
		equal(s, "echoes", s.status().MessagesReceived, 0)
	})
}

func TestThingsBoard(t *testing.T) {
	onSite(t, habits{connack: mqtt.Connack{SessionPresent: true}}, func(s *site, cloud *remote) {
		reach := s.standIn(cloud, service{
			packetSize: 65536, subscribe: plainSubscription,
			login: func(v *visit) error { return breach(v.User != "token" || v.KeepAlive >= 600, "that CONNECT") },
			publish: func(p *mqtt.Publish) error {
				return breach(!strings.HasPrefix(string(p.Topic), "v1/devices/me/") || !json.Valid(p.Payload), "that message")
			},
		})
		s.apply(config(reach, func(s *Settings) {
			s.Preset, s.Username = "thingsboard", "token"
			s.Out = append(s.Out, rule("v1/devices/me/attributes"))
			s.In = []Rule{rule("rpc/request/+", func(r *Rule) { r.RemotePrefix = "v1/devices/me/" })}
		}))
		s.drainThrough(cloud, padded(0, 65536))
		cloud.cut(nil)
		s.publish(message("v1/devices/me/attributes", "{}"))
		settle()
		same(s, []string{string(cloud.arrivals()[0].Topic), cloud.seen()[400]}, "v1/devices/me/telemetry", "v1/devices/me/attributes={}")
		same(s, cloud.asked(), "+v1/devices/me/rpc/request/+", "+v1/devices/me/rpc/request/+")
	})
}
