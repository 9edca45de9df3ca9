package bridge

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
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
	connectGap              time.Duration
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
		var lastConnect time.Time
		h.onConnect = func(v *visit) answer {
			defer func() { lastConnect = time.Now() }()
			return judge(errors.Join(breach(v.Bridge, "the bridge bit"), breach(time.Since(lastConnect) < limits.connectGap, "connects so close"), limits.login(v)))
		}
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
	deepTopic = plain("sensors/1/2/3/4/5/6/7/8/9/a/b/c/d/e/f", "deep")
	longTopic = plain("sensors/"+strings.Repeat("x", 250), "long")
)

func plainSubscription(p *mqtt.Subscribe) error {
	return breach(len(p.Subscriptions) > 8 || p.ID != 0 || p.Subscriptions[0].QoS > 1, "that SUBSCRIBE")
}

func TestAWSIoT(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		lastRetained := map[string]time.Time{}
		reach := s.standIn(cloud, service{
			inflight: 100, perSecond: 100, packetSize: 128 << 10, topicBytes: 256, topicLevels: 8,
			connectGap: time.Second, clientCert: true, alpn: "x-amzn-mqtt-ca", subscribe: plainSubscription,
			login: func(v *visit) error { return breach(v.SessionExpiry > 7*86400, "that CONNECT") },
			publish: func(p *mqtt.Publish) error {
				if !p.Retain {
					return nil
				}
				defer func() { lastRetained[string(p.Topic)] = time.Now() }()
				return breach(time.Since(lastRetained[string(p.Topic)]) < time.Second, "two retained publishes in a second")
			},
		})
		s.apply(config(reach, withCommands, func(s *Settings) {
			s.Preset, s.URLs, s.MaxBackoff = "aws-iot", []string{"mqtts://cloud.test:443"}, 10*time.Millisecond
			s.Out = append(s.Out, rule("bulk/#", func(r *Rule) { r.RemotePrefix = "$aws/rules/store/" }))
		}))
		s.drainThrough(cloud, padded(0, 128<<10), plain("sensors/1/2/3/4/5/6/7/8", "deep"), longTopic)

		s.publish(plain("bulk/2/3/4/5/6/7/8", "ingested"))
		s.awaitDrained()
		equal(s, "last", cloud.seen()[400], "$aws/rules/store/bulk/2/3/4/5/6/7/8=ingested")
		equal(s, "session kept", s.status().UpstreamSessionSeconds, 3600)

		for n := range 900 {
			s.must(s.sensor.Publish(s.Context(), retained(fmt.Sprint("sensors/", n%2), fmt.Sprint("value ", n)), nil))
		}
		s.within(15*time.Second, "a retained backlog", func() bool { return cloud.count() == 401+900 })
		last := cloud.arrivals()[401+898:]
		same(s, []bool{last[0].Retain, last[1].Retain}, true, true)

		cloud.set(func(h *habits) { h.lifetime = 400 * time.Millisecond })
		cloud.cut(nil)
		settle()
	})
}

func TestAWSCustomAuthorizer(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		reach := s.standIn(cloud, service{alpn: "mqtt", login: func(v *visit) error { return breach(v.User == "", "that login") }})
		s.apply(config(reach, func(s *Settings) {
			s.Preset, s.URLs, s.Username = "aws-iot", []string{"mqtts://cloud.test:443"}, "gw?x-amz-customauthorizer-name=a"
		}))
		s.awaitState(Up)
	})
}

func TestAzureEventGrid(t *testing.T) {
	onSite(t, habits{}, func(s *site, cloud *remote) {
		var subscribes []arrival
		reach := s.standIn(cloud, service{
			inflight: 100, inflightBytes: 64 << 10, perSecond: 1000, packetSize: 512 << 10, topicBytes: 256, topicLevels: 15,
			connectGap: time.Second, clientCert: true,
			login:   func(v *visit) error { return breach(v.User != "gw-auth" || v.SessionExpiry > 8*3600, "that CONNECT") },
			publish: func(p *mqtt.Publish) error { return breach(p.Retain && len(p.Payload) > 64<<10, "so much to retain") },
			subscribe: func(p *mqtt.Subscribe) error {
				subscribes = append(subscribes, arrival{at: time.Now()})
				return errors.Join(plainSubscription(p), breach(busiestSecond(subscribes) > 5, "so many requests a second"))
			},
		})
		cloud.set(func(h *habits) { h.roundTrip = 20 * time.Millisecond })
		s.apply(config(reach, func(s *Settings) {
			s.Preset, s.Username, s.MaxBackoff = "azure-event-grid", "gw-auth", 10*time.Millisecond
			for n := range 12 {
				s.In = append(s.In, rule(fmt.Sprint("cmd/", n)))
			}
		}))
		s.publish(slices.Repeat([]edge.Message{plain("sensors/photo", strings.Repeat("x", 20_000))}, 20)...)
		s.publish(retained("sensors/map", strings.Repeat("x", 100_000)), plain("sensors/2/3/4/5/6/7/8/9/a/b/c/d/e/f", "deep enough"))
		s.drainThrough(cloud, padded(0, 512<<10), deepTopic, longTopic)
		settle()
		equal(s, "subscriptions", len(cloud.asked()), 12)
		cloud.set(func(h *habits) { h.lifetime = 100 * time.Millisecond })
		cloud.cut(nil)
		settle()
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
				marked := strings.Contains(bag, "%24.ct=application%2Fjson") && strings.Contains(bag, "%24.ce=utf-8")
				return errors.Join(breach(!ok || strings.Contains(bag, "/"), "that topic"), breach(json.Valid(p.Payload) != marked, "a body that it cannot route"))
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
		rich := plain("sensors/room 1", "{}")
		rich.Properties = (&mqtt.Properties{ContentType: "application/json", User: []mqtt.UserProperty{{Key: "unit", Value: "°C"}}}).Append(nil)
		s.publish(rich)
		cloud.push(command(1, devicebound+"%24.mid=7&topic=cmd%2Frelay&by=ops", "on"), command(2, devicebound+"%24.mid=8&bad=%00", "hello"))
		settle()
		equal(s, "last", cloud.seen()[cloud.count()-1], events+"topic=sensors%2Froom%201&%24.ct=application%2Fjson&%24.ce=utf-8&unit=%C2%B0C={}")
		same(s, local.seen(), "hub/cmd/relay=on", "hub/devicebound=hello")
		same(s, local.all()[0].Properties, mqtt.AppendUserProperty(nil, "by", "ops")...)
	})
}

func TestHubRefusalMentionsAnUnsetClock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, newRemote(habits{onConnect: func(*visit) answer { return answer(mqtt.NotAuthorized) }}).dial)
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

// A timeSeries stores telemetry as ThingsBoard does: one value for each key and
// millisecond, which is that of its arrival unless it brings one.
type timeSeries map[string]map[int64]string

func (stored timeSeries) take(p *mqtt.Publish) error {
	if string(p.Topic) != "v1/devices/me/telemetry" {
		return breach(!strings.HasPrefix(string(p.Topic), "v1/devices/me/") || !json.Valid(p.Payload), "that message")
	}
	var entries []map[string]json.RawMessage
	if json.Unmarshal(p.Payload, &entries) != nil {
		if err := json.Unmarshal(slices.Concat([]byte("["), p.Payload, []byte("]")), &entries); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		ts, values := time.Now().UnixMilli(), entry
		if entry["ts"] != nil {
			values = nil
			if err := errors.Join(json.Unmarshal(entry["ts"], &ts), json.Unmarshal(entry["values"], &values)); err != nil {
				return err
			}
		}
		for key, value := range values {
			if stored[key] == nil {
				stored[key] = map[int64]string{}
			}
			stored[key][ts] = string(value)
		}
	}
	return nil
}

func (stored timeSeries) inOrder(key string) (values []string) {
	for _, ts := range slices.Sorted(maps.Keys(stored[key])) {
		values = append(values, stored[key][ts])
	}
	return values
}

func (s *site) thingsBoard(c *remote) (timeSeries, func(*Settings)) {
	stored := timeSeries{}
	reach := s.standIn(c, service{
		packetSize: 65536, subscribe: plainSubscription, publish: stored.take,
		login: func(v *visit) error { return breach(v.User != "token" || v.KeepAlive >= 600, "that CONNECT") },
	})
	return stored, func(s *Settings) {
		reach(s)
		s.Preset, s.Username = "thingsboard", "token"
	}
}

func TestThingsBoard(t *testing.T) {
	onSite(t, habits{connack: mqtt.Connack{SessionPresent: true}}, func(s *site, cloud *remote) {
		stored, reach := s.thingsBoard(cloud)
		s.apply(config(reach, func(s *Settings) {
			s.Out = append(s.Out, rule("v1/devices/me/attributes"), rule("sums/#", func(r *Rule) { r.Summary = time.Minute }))
			s.In = []Rule{rule("rpc/request/+", func(r *Rule) { r.RemotePrefix = "v1/devices/me/" })}
		}))
		s.publish(
			plain("sensors/huge", strings.Repeat("x", 65536)), plain("sensors/photo", "\xff"), plain("sensors/door", "open"),
			plain("sensors/a", `{"V":13.1,"I":null,"captured_at":"2026-02-01T00:00:00.000Z"}`), plain("sensors/b", `{"ts":5,"values":{"own":1}}`),
			plain("sensors/c", `[{"own":3},{"own":4}]`), plain("sensors/c", `{"ts":1700000000000,"own":2}`),
			plain("v1/devices/me/attributes", "{}"), plain("sums/level", "1"), plain("sums/level", "2"),
		)
		s.awaitDrained()
		same(s, []string{stored.inOrder("door")[0], stored["V"][dayOne.AddDate(0, -1, 0).UnixMilli()], stored["own"][5]}, `"open"`, "13.1", "1")
		same(s, stored.inOrder("own"), "1", "2", "3", "4")
		same(s, stored.inOrder("level_mean"), "1.5")
		same(s, slices.Sorted(maps.Keys(stored)), "V", "door", "level", "level_max", "level_mean", "level_min", "own")
		equal(s, "dead letters", len(s.deadLetters()), 2)
		mentions(s, strings.Join(cloud.seen(), " "), "v1/devices/me/attributes={}")
		cloud.cut(nil)
		settle()
		same(s, cloud.asked(), "+v1/devices/me/rpc/request/+", "+v1/devices/me/rpc/request/+")
	})
}

func TestThingsBoardKeepsAWholeBacklogThroughItsRateLimit(t *testing.T) {
	t.Parallel()
	const pointsPerHour = 700
	for name, c := range map[string]struct {
		version string
		batch   time.Duration
	}{"singly": {"5", 0}, "over MQTT 3": {"3.1.1", 0}, "in arrays": {"5", time.Minute}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, habits{unreachable: errNoRoute}, func(s *site, cloud *remote) {
				stored, reach := s.thingsBoard(cloud)
				cloud.set(func(h *habits) {
					take, spent := h.onPublish, map[int]int{}
					h.onPublish = func(v *visit, p *mqtt.Publish) answer {
						points := bytes.Count(p.Payload, []byte(`"ts"`))
						if spent[time.Now().Hour()]+points > pointsPerHour {
							return map[mqtt.Version]answer{mqtt.V5: disconnectWith + 0x83, mqtt.V311: hangUp}[v.Version]
						}
						spent[time.Now().Hour()] += points
						return take(v, p)
					}
				})
				s.apply(config(reach, func(s *Settings) {
					s.ProtocolVersion, s.Out[0].Batch, s.MaxBackoff = c.version, c.batch, 10*time.Minute
				}))
				s.publish(readings(1, 2000)...) // within one millisecond
				cloud.restore()
				time.Sleep(30 * time.Minute)
				same(s, s.alarms(), "bridge/cloud/quota")
				before := s.status()
				time.Sleep(25 * time.Minute)
				if now := s.status(); now.BytesSent-before.BytesSent > int64(now.Connects-before.Connects+1)*4000+pointsPerHour*50 {
					s.Fatalf("at the limit, %d connections sent %d bytes", now.Connects-before.Connects, now.BytesSent-before.BytesSent)
				}
				s.within(12*time.Hour, "an empty spool", func() bool { return s.status().SpoolMessages == 0 })
				equal(s, "values", strings.Join(stored.inOrder("n"), " "), strings.Trim(fmt.Sprint(span(1, 2000)), "[]"))
				equal(s, "first time", stored["n"][dayOne.UnixMilli()], "1")
				same(s, s.alarms())
			})
		})
	}
}
