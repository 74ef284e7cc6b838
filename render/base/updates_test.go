package base_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func TestAWindowIsOpenFromItsScheduleForItsDurationInItsZone(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{Spec: v1alpha1.BackendSpec{Connection: v1alpha1.Connection{Managed: &v1alpha1.Managed{}}}}
	backend.Managed().Updates = &v1alpha1.Updates{Window: &v1alpha1.UpdateWindow{Schedule: "0 22 * * SAT", Duration: "4h", TimeZone: "Europe/Berlin"}}
	for now, opens := range map[string]string{
		"2026-01-03T20:59:59Z": "2026-01-03T22:00:00+01:00",
		"2026-01-03T21:00:00Z": "",
		"2026-01-04T00:59:59Z": "",
		"2026-01-04T01:00:00Z": "2026-01-10T22:00:00+01:00",
		"2026-03-30T00:00:00Z": "2026-04-04T22:00:00+02:00",
	} {
		at, _ := time.Parse(time.RFC3339, now)
		if hold := base.UpdatesHold(backend, at); hold.Active() != (opens != "") || !strings.HasSuffix(hold.Until, opens) {
			t.Errorf("at %s the hold is %+v, want one until %q", now, hold, opens)
		}
	}
}

func TestABadWindowNamesItsField(t *testing.T) {
	for window, field := range map[v1alpha1.UpdateWindow]string{
		{Schedule: "0 2 * *", Duration: "1h"}:                          "schedule",
		{Schedule: "@every 1h", Duration: "1h"}:                        "schedule",
		{Schedule: "TZ=UTC", Duration: "1h"}:                           "schedule",
		{Schedule: "0 0 30 2 *", Duration: "1h"}:                       "schedule",
		{Schedule: "0 2 * * *", Duration: "30s"}:                       "duration",
		{Schedule: "0 2 * * *"}:                                        "duration",
		{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Local"}:     "timeZone",
		{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Mars/Base"}: "timeZone",
	} {
		if _, err := base.WindowStart(&window, time.Now()); err == nil || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%+v gave %v", window, err)
		}
	}
}
