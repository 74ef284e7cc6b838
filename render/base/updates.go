package base

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The operator's image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Hold says that a backend's Pods may not be restarted for an edit now. The zero value holds nothing.
type Hold struct {
	// Until completes the sentence "It waits until".
	Until string
	// Ends is zero if only an edit can end the hold.
	Ends time.Time
}

// Active reports whether edits wait.
func (h Hold) Active() bool { return h.Until != "" }

// UpdatesHold returns what spec.connection.managed.updates says at that time.
func UpdatesHold(backend *v1alpha1.KVCacheBackend, now time.Time) Hold {
	if backend.Managed() == nil || backend.Managed().Updates == nil {
		return Hold{}
	}
	updates := backend.Managed().Updates
	if updates.Paused {
		return Hold{Until: "updates.paused is set to false"}
	}
	if updates.Window == nil {
		return Hold{}
	}
	opens, err := WindowStart(updates.Window, now)
	switch {
	case err != nil:
		return Hold{Until: "updates.window is corrected: " + err.Error()}
	case opens.After(now):
		return Hold{Until: "updates.window opens at " + opens.Format(time.RFC3339), Ends: opens}
	}
	return Hold{}
}

// WindowStart returns when the window that is open at that time opened, or else when the next one will.
func WindowStart(window *v1alpha1.UpdateWindow, now time.Time) (time.Time, error) {
	zone, err := time.LoadLocation(window.TimeZone)
	if err != nil || zone == time.Local {
		return time.Time{}, fmt.Errorf("timeZone %q is unknown; give an IANA name, such as Europe/Berlin", window.TimeZone)
	}
	duration, err := time.ParseDuration(window.Duration)
	if err != nil || duration < time.Minute {
		return time.Time{}, fmt.Errorf("duration %q must be a minute or more, such as 4h or 90m", window.Duration)
	}
	if strings.Contains(window.Schedule, "=") {
		return time.Time{}, errors.New("schedule must not name a zone; use timeZone")
	}
	schedule, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(window.Schedule)
	if err != nil {
		return time.Time{}, fmt.Errorf(`schedule must have cron's five fields, such as "0 2 * * SAT": %w`, err)
	}
	opens := schedule.Next(now.Add(-duration).In(zone))
	if opens.IsZero() {
		return time.Time{}, fmt.Errorf("schedule %q names no day that exists", window.Schedule)
	}
	return opens, nil
}
