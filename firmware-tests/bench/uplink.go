package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	month      = 30 * 24 * time.Hour
	sitePrefix = "sites/gw-17/"
	batchTopic = sitePrefix + "batch"
	// speedUp makes a second of a minute where messages are batched. Every
	// interval shrinks alike, so the same packets cross the link.
	speedUp = 60
)

// A dataPlan is how often the solar site reads its charger, and how it sends that.
type dataPlan struct {
	every, summary, batch, keepAlive time.Duration
}

func init() {
	each := row{figure: "reading", title: "on the wire per reading", unit: deviceBytes}
	monthly := func(goals ...goal) row {
		return row{figure: "month", title: "a month", unit: deviceBytes, goals: goals}
	}
	site := func(name, title string, plan dataPlan, peers []string, rows ...row) workload {
		return workload{name: name, title: "Solar site over TLS, " + title, run: plan.measure, peers: peers, isNew: true, untimed: true, rows: rows}
	}
	const s, m, h = time.Second, time.Minute, time.Hour
	register(uplinkSection,
		site("site-singly", "each reading alone", dataPlan{every: s, keepAlive: m}, []string{mosquitto}, each, monthly()),
		site("site-batch", `batch = "5m"`, dataPlan{every: s, batch: 5 * m, keepAlive: m}, nil,
			row{figure: "reading", title: each.title, unit: deviceBytes, goals: []goal{under(22)}}, monthly()),
		site("site-batch-quiet", `batch = "5m", keep_alive = "5m"`, dataPlan{every: s, batch: 5 * m, keepAlive: 5 * m}, nil, each, monthly()),
		site("site-batch-hourly", `batch = "1h", keep_alive = "5m"`, dataPlan{every: s, batch: h, keepAlive: 5 * m}, nil, each, monthly(under(50e6))),
		site("site-summary", `summary = "1m", batch = "1h", keep_alive = "5m"`, dataPlan{every: s, summary: m, batch: h, keepAlive: 5 * m}, nil, monthly(under(10e6))),
		site("site-10s", `a tenth of the readings, batch = "5m", keep_alive = "5m"`, dataPlan{every: 10 * s, batch: 5 * m, keepAlive: 5 * m}, nil, monthly()),
		site("site-10s-hourly", `a tenth of the readings, batch = "1h", keep_alive = "5m"`, dataPlan{every: 10 * s, batch: h, keepAlive: 5 * m}, nil, monthly()),
		site("site-10s-summary", `a tenth of the readings, summary = "1m", batch = "1h", keep_alive = "5m"`, dataPlan{every: 10 * s, summary: m, batch: h, keepAlive: 5 * m}, nil, monthly()),
		site("site-1m", `a sixtieth of the readings, batch = "5m", keep_alive = "5m"`, dataPlan{every: m, batch: 5 * m, keepAlive: 5 * m}, nil, monthly()),
		site("site-1m-hourly", `a sixtieth of the readings, batch = "1h", keep_alive = "5m"`, dataPlan{every: m, batch: h, keepAlive: 5 * m}, nil, monthly()),
		workload{
			name: "drain-singly", title: "A backlog over TLS and a 300 ms round trip, default window", run: dataPlan{keepAlive: m}.drain(1600),
			peers: []string{mosquitto}, isNew: true, long: true, rows: []row{{figure: "rate", title: "messages", unit: rate}},
		},
		workload{
			name: "drain-batched", title: "The same for 1 million, in batches", run: dataPlan{batch: s, keepAlive: m}.drain(million), isNew: true, long: true,
			rows: []row{
				{figure: "rate", title: "messages", unit: rate, goals: []goal{timesOrMore(50, sampleKey{work: "drain-singly"})}},
				{figure: "memory", title: "peak memory", unit: memory, goals: []goal{under(24 * mebibyte)}},
			},
		},
	)
}

// A meteredUplink is a Mosquitto with TLS behind a proxy, and its consumer.
type meteredUplink struct {
	*rig.Proxy
	ca      *rig.CA
	archive *load.Conn
}

func newMeteredUplink(t *trial) meteredUplink {
	ca, addr := rig.NewCA(t), rig.FreeAddr(t)
	cert := ca.Issue("cloud")
	host, port, err := net.SplitHostPort(addr)
	rig.Check(t, err)
	cloud := rig.StartMosquitto(t, fmt.Sprintf("set_tcp_nodelay true\nmax_inflight_messages %d\nlistener %s %s\ncertfile %s\nkeyfile %s\n",
		window, port, host, cert.CertFile, cert.KeyFile))
	archive := t.connect(cloud.Addr, consumer)
	rig.Check(t, archive.Subscribe(1, sitePrefix+"#"))
	return meteredUplink{rig.NewMeteredProxy(t, addr), ca, archive}
}

// start starts the trial's broker with a bridge that follows the plan.
func (p dataPlan) start(t *trial, link meteredUplink) *broker {
	if t.broker == mosquitto {
		m := rig.StartMosquitto(t, fmt.Sprintf("connection cloud\naddress %s\nbridge_cafile %s\nrestart_timeout 1\nnotifications false\ntopic %s out 1 \"\" %s\n",
			link.Addr, link.ca.CertFile, load.Filter, sitePrefix))
		return &broker{Process: m.Process, t: t, addr: m.Addr}
	}
	return t.start(setup{config: fmt.Sprintf(`[[bridge]]
name = "cloud"
urls = ["mqtts://%s"]
ca_file = %q
max_backoff = "1s"
keep_alive = "%v"
[[bridge.out]]
filter = %q
remote_prefix = %q
batch = "%v"
summary = "%v"
`, link.Addr, link.ca.CertFile, p.keepAlive, load.Filter, sitePrefix, p.batch, p.summary)})
}

// next returns how many messages the consumer's next one holds.
func (u meteredUplink) next(t *trial) int {
	topic, payload, err := u.archive.Next()
	if errors.Is(err, os.ErrDeadlineExceeded) { // a batch may take longer than the client waits
		topic, payload, err = u.archive.Next()
	}
	rig.Check(t, err)
	if topic != batchTopic {
		return 1
	}
	stream, err := gzip.NewReader(bytes.NewReader(payload))
	rig.Check(t, err)
	lines, err := io.ReadAll(stream)
	rig.Check(t, err)
	return bytes.Count(lines, []byte("\n"))
}

// measure counts the link's bytes from one arrival to a later one, while the site runs.
func (p dataPlan) measure(t *trial) {
	perMonth := float64(month/p.every) * (1 + 1.0/meterEvery)
	if p.summary > 0 { // one for the charger, and one for the meter where it was read
		perMonth = float64(month/p.summary + month/max(p.summary, meterEvery*p.every))
	}
	pace, span := time.Duration(1), t.scaledTime(time.Minute)
	if p.batch > 0 {
		pace, span = speedUp, span*3/4
		p.summary, p.keepAlive = p.summary/pace, p.keepAlive/pace
		p.batch = max(t.scaledTime(p.batch/pace), 10*time.Millisecond)
	}
	link := newMeteredUplink(t)
	sensor := t.connect(p.start(t, link).addr, load.Session{ID: "site"})
	stop, stopped := make(chan struct{}), make(chan error)
	go func() { stopped <- p.publish(sensor, pace, stop) }()
	defer func() {
		close(stop)
		rig.Check(t, <-stopped)
	}()

	link.next(t)
	began, before, messages := time.Now(), link.Billed(), 0
	for messages == 0 || time.Since(began) < span {
		messages += link.next(t)
	}
	each := float64(link.Billed()-before) / float64(messages)
	t.record("reading", each)
	t.record("month", each*perMonth)
}

// publish runs the site. Its readings carry its own time, unless that must
// agree with the broker's for the windows of a summary.
func (p dataPlan) publish(sensor *load.Conn, pace time.Duration, stop <-chan struct{}) error {
	site, began := newSolarSite(), time.Now()
	for n := 0; ; n++ {
		elapsed := time.Duration(n) * p.every
		select {
		case <-stop:
			return nil
		case <-time.After(time.Until(began.Add(elapsed / pace))):
		}
		if p.summary > 0 {
			elapsed /= pace
		}
		for _, reading := range site.read(n, p.every, began.Add(elapsed)) {
			if err := sensor.Send(reading[0], []byte(reading[1]), false); err != nil {
				return err
			}
		}
	}
}

// drain fills the spool while the link is cut, and times its way to the consumer.
func (p dataPlan) drain(count int) func(*trial) {
	return func(t *trial) {
		const roundTrip = 300 * time.Millisecond
		link := newMeteredUplink(t)
		link.SetRoundTrip(t.scaledTime(roundTrip))
		link.Cut()
		b, traffic := p.start(t, link), backlogTraffic(t.scaled(count))
		b.publish(traffic)
		link.Restore()
		arrived := link.next(t)
		began := time.Now()
		for arrived < traffic.Count {
			arrived += link.next(t)
		}
		t.record("rate", perSecond(traffic.Count, time.Since(began)+t.scaledTime(roundTrip)))
		t.record("memory", b.peak())
	}
}
