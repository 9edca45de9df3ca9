package mosquittodb

import (
	"context"
	"fmt"
	"slices"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// LocalIDs has the local_clientid of each bridge that had one, by the bridge's name.
type LocalIDs map[string]string

// of returns the id of the session in which Mosquitto kept a bridge's backlog.
func (ids LocalIDs) of(b *bridge.Settings) string {
	if id, named := ids[b.Name]; named {
		return id
	}
	return "local." + b.ClientID
}

func (ids LocalIDs) check(bridges []bridge.Settings) error {
	for name := range ids {
		if !slices.ContainsFunc(bridges, func(b bridge.Settings) bool { return b.Name == name }) {
			return fmt.Errorf("the config has no bridge %q; give --bridge the name of a [[bridge]]", name)
		}
	}
	return nil
}

// findSpools finds the clients that are the local ends of bridges. Only an id can
// tell: the file does not mark them, and a bridge that comes in subscribes alike.
func (l *loader) findSpools(context.Context) error {
	ends := map[string][]*bridge.Settings{}
	for i := range l.config.Bridges {
		b := &l.config.Bridges[i]
		ends[l.localIDs.of(b)] = append(ends[l.localIDs.of(b)], b)
	}
	return l.file.clients(func(c client) error {
		switch owners := ends[c.id]; len(owners) {
		case 0:
		case 1:
			delete(ends, c.id)
			l.spools = append(l.spools, owners[0])
			l.sessions[c.id] = session{id: owners[0].Spool().ID, spool: owners[0]}
		default:
			return fmt.Errorf("the backlog of %.80q may be for the bridge %s or for %s; give each local_clientid with --bridge NAME=ID",
				c.id, owners[0].Name, owners[1].Name)
		}
		return nil
	})
}

func forwards(b *bridge.Settings, name string) bool {
	return slices.ContainsFunc(b.Out, func(rule bridge.Rule) bool { return topic.Match(rule.LocalPrefix+rule.Filter, name) })
}

// spoolUp makes the spool with its first message.
func (l *loader) spoolUp(ctx context.Context, b *bridge.Settings, m message, retain bool) error {
	options := b.Spool()
	if l.report.Backlogs[b.Name]++; l.report.Backlogs[b.Name] == 1 {
		options.MaxQueuedBytes, options.WhenFull = 0, edge.Reject
		client, err := l.to.Broker.OpenClient(ctx, options)
		if err != nil {
			return err
		}
		client.Close()
	}
	return l.to.Enqueue(ctx, l.forLimpet(m), edge.Copy{ClientID: options.ID, QoS: 1, Retain: retain})
}
