package rig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// PublishNumbers publishes first to last at QoS 1, in order but without waiting
// for each, and returns once the last has been acknowledged.
func (c *Client) PublishNumbers(topic string, first, last int) {
	c.t.Helper()
	for n := first; n < last; n++ {
		_, err := c.Paho.PublishWithOptions(c.alive, &paho.Publish{Topic: topic, Payload: []byte(strconv.Itoa(n)), QoS: 1},
			paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
		Check(c.t, err)
	}
	c.Publish(topic, strconv.Itoa(last))
}

// Counter emits 1, 2, 3 and so on in the background, until Stop or an error.
type Counter struct {
	t    T
	last atomic.Int64
	stop func()
	done chan struct{}
}

// Count starts a Counter that pauses between numbers.
func Count(t T, pause time.Duration, emit func(n int) error) *Counter {
	stopped := make(chan struct{})
	c := &Counter{t: t, stop: sync.OnceFunc(func() { close(stopped) }), done: make(chan struct{})}
	t.Cleanup(c.stop)
	go func() {
		defer close(c.done)
		for n := 1; emit(n) == nil; n++ {
			c.last.Store(int64(n))
			select {
			case <-stopped:
				return
			case <-time.After(pause):
			}
		}
	}()
	return c
}

// Count publishes numbers at QoS 1, each after the one before was acknowledged.
func (c *Client) Count(topic string, pause time.Duration) *Counter {
	return Count(c.t, pause, func(n int) error { return c.TrySend(Message{Topic: topic, Payload: strconv.Itoa(n), QoS: 1}) })
}

// Count prints numbers, one to a line.
func (d *SerialDevice) Count(pause time.Duration) *Counter {
	return Count(d.t, pause, func(n int) error {
		_, err := fmt.Fprintf(d, "%d\r\n", n)
		return err
	})
}

// Last returns the highest number that was emitted without an error.
func (c *Counter) Last() int { return int(c.last.Load()) }

// Advance waits for count more numbers, and returns Last.
func (c *Counter) Advance(count int) int {
	c.t.Helper()
	goal := c.Last() + count
	Eventually(c.t, fmt.Sprintf("the count to reach %d", goal), func() bool { return c.Last() >= goal })
	return c.Last()
}

// Stop waits for the number under way, and returns Last.
func (c *Counter) Stop() int {
	c.stop()
	<-c.done
	return c.Last()
}

// Number returns the number that a payload starts with, or 0.
func Number(payload string) int {
	word, _, _ := strings.Cut(payload, " ")
	n, _ := strconv.Atoi(word)
	return n
}

// AwaitNumbers waits for last on topic, and checks the payloads by CheckNumbers.
func (c *Client) AwaitNumbers(topic string, first, last int) {
	c.t.Helper()
	c.AwaitPayload(topic, func(payload string) bool { return Number(payload) >= last })
	if err := CheckNumbers(c.Payloads(topic), first, last); err != nil {
		c.t.Fatalf("on %q: %v", topic, err)
	}
}

// CheckNumbers checks that payloads count from first to last with nothing
// missing. As QoS 1 allows, the count may go back and repeat, but never skips
// ahead. Numbers outside the range are ignored.
func CheckNumbers(payloads []string, first, last int) error {
	payloads = slices.DeleteFunc(slices.Clone(payloads), func(p string) bool { return Number(p) < first || Number(p) > last })
	highest := first - 1
	for i, payload := range payloads {
		n := Number(payload)
		if n > highest+1 {
			return fmt.Errorf("message %d is number %d, but %d has not arrived", i+1, n, highest+1)
		}
		highest = max(highest, n)
	}
	if highest < last {
		return fmt.Errorf("numbers %d to %d have not arrived", highest+1, last)
	}
	return nil
}
