package membership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Reasons of MembersMounted and MembersUpdated, beside the faults.
const (
	reasonMounted            = "Mounted"
	reasonUpdated            = "Updated"
	reasonNoSegments         = "NoSegments"
	reasonListingStale       = "ListingStale"
	reasonListingUnsupported = "ListingUnsupported"
)

// report works out the handler's share of the status.
func (a *assessment) report(history *history) v1alpha1.BackendStatus {
	report := v1alpha1.BackendStatus{Groups: a.groupStatuses()}
	report.MemberImagesText = imagesText(report.Groups)
	var observed metav1.Condition
	report.Capacity, observed = a.capacity(&history.usage)
	report.Members = a.memberStatuses(history.usage.at.Equal(a.now))
	report.Conditions = []metav1.Condition{a.membersMounted(), observed, a.poolWrites(&history.writes)}
	if a.backend.Managed() != nil {
		report.Conditions = append(report.Conditions, a.membersUpdated())
	}
	if slices.ContainsFunc(a.groups, func(g *group) bool { return g.spec.Disk() != nil }) {
		report.Conditions = append(report.Conditions, a.tierWasEmpty())
	}
	return report
}

// unlisted reports whether this operator process has never had a listing that it could have had.
func (a *assessment) unlisted() bool {
	return a.snapshot.Segments.At.IsZero() && !a.snapshot.Segments.Unsupported()
}

func (a *assessment) groupStatuses() []v1alpha1.GroupStatus {
	var groups []v1alpha1.GroupStatus
	for _, g := range a.groups {
		counts := v1alpha1.GroupStatus{
			Name: g.spec.Name, Desired: int32(g.desired()),
			Mounted: int32(g.count((*member).mounted)), Updated: int32(g.count((*member).updated)),
		}
		if g.record != nil {
			counts.TemplateRevision, counts.TemplateBehind = g.record.Revision, base.Behind(a.config, a.backend.Name, g.record)
		}
		counts.Image, counts.Version = g.images()
		if g.live != nil {
			counts.IgnoredRestart = ignoredRestart(a.backend, g.live)
		}
		last := slices.IndexFunc(a.backend.Status.Groups, func(s v1alpha1.GroupStatus) bool { return s.Name == g.spec.Name })
		if a.unlisted() && last >= 0 {
			counts.Mounted = a.backend.Status.Groups[last].Mounted
		}
		groups = append(groups, counts)
	}
	return groups
}

// images returns those that the group's members run, and the versions that they name.
func (g *group) images() (image, version string) {
	images, versions := sets.New[string](), sets.New[string]()
	for _, m := range g.members {
		if record := g.running.RecordOf(m.pod); record != nil {
			images.Insert(record.Inputs.Image)
		}
	}
	for image := range images {
		versions.Insert(base.MooncakeVersion(image))
	}
	return commaList(images), commaList(versions)
}

func imagesText(groups []v1alpha1.GroupStatus) string {
	images := sets.New[string]()
	for _, group := range groups {
		images.Insert(strings.Split(group.Image, ",")...)
	}
	return commaList(images)
}

func commaList(words sets.Set[string]) string {
	return cut(strings.Join(sets.List(words.Delete("")), ","), 1024)
}

// memberStatuses keeps the published usage of the same segments, unless that is due with the total.
func (a *assessment) memberStatuses(usageDue bool) []v1alpha1.MemberStatus {
	segments := a.snapshot.Segments.Value
	if a.unlisted() {
		return a.backend.Status.Members
	}
	if a.snapshot.Segments.Unsupported() || len(segments) > v1alpha1.MaxListedMembers {
		return nil
	}
	var members []v1alpha1.MemberStatus
	for _, segment := range segments {
		// The store's words are cut to the schema's bounds, or one of them could fail the whole write.
		entry := v1alpha1.MemberStatus{
			SegmentID: cut(segment.ID, 64), SegmentName: cut(segment.Name, 261),
			Protocol: cut(segment.Protocol, 32), State: cut(segment.Status, 32),
		}
		if m := a.owners[segment.Name]; m != nil {
			entry.NodeName, entry.Group, entry.Medium = m.pod.Spec.NodeName, m.group.spec.Name, m.group.spec.Medium
		}
		if entry.Capacity = new(v1alpha1.Size(segment.SizeBytes)); segment.Status == mooncake.SegmentOK {
			entry.Used = new(v1alpha1.Size(segment.UsedBytes))
		}
		members = append(members, entry)
	}
	shown := a.backend.Status.Members
	sameSegments := slices.EqualFunc(shown, members, func(x, y v1alpha1.MemberStatus) bool {
		return x.SegmentID == y.SegmentID && x.State == y.State && x.Capacity != nil
	})
	for i := 0; sameSegments && !usageDue && i < len(members); i++ {
		members[i].Used = shown[i].Used
	}
	return members
}

func (a *assessment) membersMounted() metav1.Condition {
	const kind = v1alpha1.ConditionMembersMounted
	listing := a.snapshot.Segments
	mounted, desired, complete := a.progress((*member).mounted)
	tally := fmt.Sprintf("%d of %d members are mounted", mounted, desired)
	if drained := len(a.backend.Status.DrainedNodes); drained > 0 {
		tally += fmt.Sprintf(", beside those of %d drained nodes", drained)
	}
	switch faults := a.faults(); {
	case len(faults) > 0:
		return status.False(kind, faults[0].Reason, summarize(faults))
	case a.snapshot.Leader == nil:
		return status.False(kind, v1alpha1.ReasonWaitingForLeader, "no leader serves, so any members listed are from a stale listing")
	case !listing.Fresh() && !listing.Unsupported():
		return status.Unknown(kind, reasonListingStale, fmt.Sprintf("the last listing is kept and is stale, as the leader gave no new one: %v", listing.Err))
	case !complete && a.rollingOut():
		return status.False(kind, v1alpha1.ReasonRollingOut, tally)
	case !complete:
		return status.False(kind, v1alpha1.ReasonStarting, tally)
	case listing.Unsupported():
		return status.Unknown(kind, reasonListingUnsupported, "a leader before Mooncake 0.3.12 does not list its segments")
	case a.backend.Managed() != nil:
		return status.True(kind, reasonMounted, tally)
	case len(listing.Value) == 0:
		return status.False(kind, reasonNoSegments, "the external store has no memory mounted and can take no writes; start its members")
	}
	return status.True(kind, reasonMounted, fmt.Sprintf("the external store lists %d segments", len(listing.Value)))
}

func (a *assessment) membersUpdated() metav1.Condition {
	const kind = v1alpha1.ConditionMembersUpdated
	updated, desired, complete := a.progress((*member).updated)
	tally := fmt.Sprintf("%d of %d members run the current template", updated, desired)
	if held := a.heldUpdate(); held != "" {
		return status.False(kind, v1alpha1.ReasonUpdateHeld, held)
	}
	if reason := children.Fault(a.ensureErr); reason != "" {
		return status.False(kind, reason, a.ensureErr.Error())
	}
	if !a.rollingOut() {
		if !complete {
			return status.False(kind, v1alpha1.ReasonStarting, tally)
		}
		return status.True(kind, reasonUpdated, tally)
	}
	for _, g := range a.groups {
		for _, m := range g.members {
			if problem, found := a.memberFault(m); found && m.updated() {
				return status.False(kind, problem.Reason, tally+", and the rollout has stopped until this is corrected: "+problem.Message)
			}
		}
	}
	return status.False(kind, v1alpha1.ReasonRollingOut, tally+"; waiting for "+cmp.Or(a.leaderHold(), "replacements to mount"))
}

// rollingOut holds from a template's change until the last replacement has mounted.
func (a *assessment) rollingOut() bool {
	if slices.ContainsFunc(a.groups, func(g *group) bool { return g.count((*member).outdated) > 0 }) {
		return true
	}
	before := a.previous(v1alpha1.ConditionMembersUpdated)
	_, _, complete := a.progress((*member).mounted)
	notBegun := before.Reason == v1alpha1.ReasonStarting || before.Reason == v1alpha1.ReasonUpdateHeld
	return !complete && before.Status == metav1.ConditionFalse && !notBegun
}

// progress counts the members in a state, and reports whether every group has all that it should.
func (a *assessment) progress(done func(*member) bool) (have, want int, complete bool) {
	complete = true
	for _, g := range a.groups {
		n := g.count(done)
		have, want = have+n, want+g.desired()
		complete = complete && g.observed() && n >= g.desired()
	}
	return have, want, complete
}

func cut(text string, length int) string {
	return strings.ToValidUTF8(text[:min(len(text), length)], "")
}

// previous returns a condition as it was last written, or a zero one.
func (a *assessment) previous(kind string) metav1.Condition {
	if condition := meta.FindStatusCondition(a.backend.Status.Conditions, kind); condition != nil {
		return *condition
	}
	return metav1.Condition{}
}
