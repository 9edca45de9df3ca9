package fleet

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Final says that nothing more will come of the order.
func (r *Result) Final() bool {
	return r.Verdict != OnProbation && r.Verdict != Waiting && r.Verdict != Away
}

// Kept says that the gateway has confirmed the config.
func (r *Result) Kept() bool { return r.Verdict == Confirmed || r.Verdict == Unchanged }

// A Signer makes orders.
type Signer struct {
	Key ed25519.PrivateKey
	// Serial must be above any that the gateways have had. Take it from a clock,
	// never from the upstream, which could name one that no later order can pass.
	Serial int64
}

func (o *Operator) seal(s Signer, kind orderKind, node string, body []byte) ([]byte, error) {
	return order{kind: kind, serial: s.Serial, node: node, topic: topicOf(o.template, node), body: body}.seal(s.Key)
}

// Push leaves a bundle for each of the gateways that List has returned, and waits
// for their verdicts until ctx ends. It calls progress with each new result, and
// returns the latest of each push that was sent, even beside an error. If any
// cannot be signed, none is sent.
func (o *Operator) Push(ctx context.Context, s Signer, bundles map[string]Bundle, progress func(node string, r Result)) (map[string]Result, error) {
	nodes, envelopes := slices.Sorted(maps.Keys(bundles)), map[string][]byte{}
	for _, node := range nodes {
		body, err := bundles[node].encode()
		if err == nil {
			envelopes[node], err = o.seal(s, pushOrder, node, body)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot push to %s: %w", node, err)
		}
	}
	results, wasOnline := map[string]Result{}, map[string]bool{}
	for _, node := range nodes {
		wasOnline[node] = o.gateway(node).Online
		if err := o.publish(ctx, topicOf(o.template, node)+pushLeaf, envelopes[node], true); err != nil {
			return results, err
		}
		results[node] = Result{ID: idOf(envelopes[node]), Serial: s.Serial, Verdict: Waiting}
	}
	return results, o.await(ctx, func() bool {
		done := true
		for _, node := range nodes {
			last := results[node]
			if now := o.resultOf(node, last); !last.Final() && now.Verdict != last.Verdict {
				if now.Verdict == Away && wasOnline[node] {
					// A push that cuts the link leaves no way to report its probation.
					now.Reason = "it has left since the push was sent; if the push cut its link, it rolls back after its probation"
				}
				results[node], last = now, now
				progress(node, now)
			}
			done = done && last.Final()
		}
		return done
	})
}

// resultOf returns what a gateway's health says of an order, given what was known.
func (o *Operator) resultOf(node string, known Result) Result {
	g := o.gateway(node)
	switch h := g.Health; {
	case h != nil && h.Push != nil && h.Push.ID == known.ID:
		return *h.Push
	case h != nil && h.Rejected != nil && h.Rejected.ID == known.ID:
		return *h.Rejected
	case h != nil && h.Push != nil && h.Push.Serial > known.Serial && known.Verdict == OnProbation:
		return *known.ended(Refused, "a later push has taken its place")
	case !g.Online && known.Verdict == Waiting:
		return *known.ended(Away, "it gets the push when it returns")
	default:
		return known
	}
}

// Diagnose fetches a gateway's diagnostic archive.
func (o *Operator) Diagnose(ctx context.Context, s Signer, node string) ([]byte, error) {
	if err := o.watch(ctx, []string{node}); err != nil {
		return nil, err
	}
	if g := o.gateway(node); !g.Online {
		return nil, fmt.Errorf("%s %s", node, g.Troubles[0])
	}
	envelope, err := o.seal(s, diagnoseOrder, node, nil)
	if err != nil {
		return nil, err
	}
	own, result := topicOf(o.template, node), Result{ID: idOf(envelope)}
	if err := o.subscribe(ctx, own+diagnosticsLeaf); err != nil {
		return nil, err
	}
	if err := o.publish(ctx, own+diagnoseLeaf, envelope, false); err != nil {
		return nil, err
	}
	var archive []byte
	err = o.await(ctx, func() (answered bool) {
		archive, answered = bytes.CutPrefix(o.archive, []byte(result.ID))
		result = o.resultOf(node, result)
		return answered || result.Verdict == Refused
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%s has not answered; check that it may subscribe and publish below %s, or raise --timeout", node, own)
	case err == nil && result.Verdict == Refused:
		return nil, fmt.Errorf("%s refused the request: %s", node, clip(result.Reason))
	default:
		return archive, err
	}
}
