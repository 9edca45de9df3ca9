package gateway

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notify tells systemd, if it is listening. If it cannot be reached it will
// notice by its own timeouts, so there is nothing to do about an error.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

func notifyReady(refused bool) {
	if refused {
		notify(daemon.SdNotifyReady + "\nSTATUS=Serving, but the config is refused; see 'limpet check'")
	} else {
		notify(daemon.SdNotifyReady + "\nSTATUS=Serving")
	}
}

func notifyReloading() { notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()) }

func notifyStopping() { notify(daemon.SdNotifyStopping) }

// notifyStandingBy keeps a standby in systemd's starting state, where no watchdog runs.
func notifyStandingBy() { notify("EXTEND_TIMEOUT_USEC=90000000\nSTATUS=Standing by") }

// feedWatchdog vouches for the core only when the core has just taken a turn.
func (g *Gateway) feedWatchdog(ctx context.Context) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		g.log.Warn("ignoring systemd's watchdog", "cause", err)
	}
	if limit == 0 {
		return
	}
	ticker := time.NewTicker(limit / 3)
	defer ticker.Stop()
	for g.broker.Ping(ctx) == nil {
		notify(daemon.SdNotifyWatchdog)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
