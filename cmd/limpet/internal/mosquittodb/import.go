package mosquittodb

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// receiptTopic retains the hash of the file that a store has taken.
const receiptTopic = "$import/mosquitto.db"

// ErrImported says that the store has taken this very file before.
var ErrImported = errors.New("already imported")

// Import adds what f holds to the stopped store of config, all or nothing. What the
// store has already, a session or a topic's value, stays as it is.
func Import(ctx context.Context, f *File, config *configs.Config, localIDs LocalIDs) (*Report, error) {
	if config.Storage.Durability == edge.Memory {
		return nil, errors.New(`the config has storage.durability = "memory", and so keeps no data; remove that line`)
	}
	if err := localIDs.check(config.Bridges); err != nil {
		return nil, err
	}
	contents, err := f.survey()
	if err != nil {
		return nil, err
	}
	receipt, err := f.hash()
	if err != nil {
		return nil, err
	}
	l := &loader{
		file: f, config: config, localIDs: localIDs, limits: config.Broker().Limits, now: time.Now(), sessions: map[string]session{},
		report: Report{Backlogs: map[string]int64{}, Left: map[Leftover]int64{}, Unclean: !contents.clean},
	}
	err = store.Edit(config.Storage.Dir, func(staging string) error {
		if err := checkStore(staging, receipt); err != nil {
			return err
		}
		messages, unused, err := f.indexMessages(staging, contents)
		if err != nil {
			return err
		}
		defer messages.close()
		l.messages, l.report.Unused = messages, unused
		return l.fill(ctx, staging, receipt)
	})
	if errors.Is(err, store.ErrLocked) {
		err = fmt.Errorf("a broker is running in %s; stop it first", config.Storage.Dir)
	}
	return &l.report, err
}

func (f *File) hash() (string, error) {
	digest := sha256.New()
	_, err := io.Copy(digest, io.NewSectionReader(f.data, 0, f.data.Size()))
	return fmt.Sprintf("sha256:%x", digest.Sum(nil)), err
}

func checkStore(dir, receipt string) error {
	old, err := store.Inspect(dir)
	if err != nil {
		return err
	}
	defer old.Close()
	switch earlier := old.Retained[receiptTopic]; {
	case earlier != nil && string(earlier.Payload) == receipt:
		return ErrImported
	case earlier != nil:
		return errors.New("the store has taken another mosquitto.db, or an earlier save of this one, whose messages may be in both; " +
			"import into an empty data directory, or else run Limpet once for: limpet retained delete '" + receiptTopic + "'")
	case len(old.Losses) > 0:
		return errors.New("the store is damaged; run Limpet once, which mends it, or import into an empty data directory")
	default:
		return nil
	}
}

// fill runs a broker on the store in dir, for the loader alone.
func (l *loader) fill(ctx context.Context, dir, receipt string) error {
	broker, err := edge.Open(edge.Options{Settings: keepingAll(l.config.Broker(), dir), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(context.Background())
	defer stop()
	go broker.Serve(serving)

	l.to = edge.Importer{Broker: broker}
	if err = l.load(ctx); err == nil && !l.report.tookNothing() {
		err = l.to.Retain(ctx, edge.Message{Topic: receiptTopic, Payload: []byte(receipt), Retain: true}, edge.Origin{})
	}
	if errors.Is(err, edge.ErrNoRoom) {
		err = fmt.Errorf("%w; change that key, or make room", err)
	}
	return errors.Join(err, broker.Shutdown(serving))
}

// keepingAll lifts whatever would drop a message, or keep it off the disk. Those
// settings apply from the next start, as they do after any change of the config.
func keepingAll(s edge.Settings, dir string) edge.Settings {
	s.Storage.Dir = dir
	s.Storage.Timeout = time.Hour
	s.Topics = nil
	s.Sessions.MaxQueuedBytes = edge.Unlimited
	s.Sessions.WhenFull = edge.Reject
	s.Sessions.Profiles = slices.Clone(s.Sessions.Profiles)
	for i, p := range s.Sessions.Profiles {
		s.Sessions.Profiles[i] = edge.Profile{User: p.User, ClientID: p.ClientID, MaxExpiry: p.MaxExpiry}
	}
	return s
}
