package membership

import (
	"slices"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestALossWaitsForTheNewsOfItsPod(t *testing.T) {
	for name, test := range map[string]struct {
		moveTimeout int32
		news        func(*scene)
		want        []string
	}{
		"deleted":              {0, func(s *scene) { s.remove("m-0") }, []string{lossPodDeleted}},
		"deleted after a move": {60, func(s *scene) { s.remove("m-0") }, nil},
		"crashed":              {60, func(s *scene) { s.crash("m-0", "") }, []string{lossExited}},
		"no news":              {60, func(*scene) {}, []string{lossUnreachable}},
	} {
		t.Run(name, func(t *testing.T) {
			s := settledScene(0)
			s.backend.Managed().ScaleIn = &v1alpha1.ScaleIn{MoveTimeoutSeconds: &test.moveTimeout}
			s.apply(1)
			s.mount(s.addPod(s.sets[0], "m-0").Name)
			var causes []string
			pass := func(after time.Duration) *assessment {
				s.advance(after)
				a := assess(s.observation)
				for _, lost := range a.lostSegments(&s.history.segments) {
					causes = append(causes, lost.cause)
				}
				return a
			}
			pass(0)
			s.unmount("m-0")
			if a := pass(time.Second); len(causes) > 0 || !a.recheck.Equal(s.now.Add(leadership.ExitReportTimeout)) {
				t.Errorf("before any news the causes are %v, and the next pass is at %v", causes, a.recheck)
			}
			test.news(s)
			pass(time.Second)
			pass(leadership.ExitReportTimeout)
			pass(time.Hour)
			if !slices.Equal(causes, test.want) {
				t.Errorf("the causes are %v, want %v", causes, test.want)
			}
		})
	}
}
