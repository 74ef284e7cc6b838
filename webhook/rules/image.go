package rules

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Lines of Mooncake, by the x of 0.3.x.
const (
	oldestKnownLine   = 10
	leaseSince        = 11
	tenantsSince      = 12
	handoverSince     = 12
	diskTierSince     = 12
	efaDiscoverySince = 13
)

var (
	// imageReference is lenient: it catches slips such as a space or a scheme, and leaves the rest to the registry.
	imageReference = regexp.MustCompile(`^((?:[\w.\-\[\]:]+/)?[\w.\-]+(?:/[\w.\-]+)*)(?::[\w.\-]+)?(?:@[\w+.\-]+:[0-9a-fA-F]+)?$`)
	cpuOnlyImage   = regexp.MustCompile(`[-_:](cpu|non-cuda)\b`)
	registryHost   = regexp.MustCompile(`^[^/]*/`)
)

// image is what a reference tells of the Mooncake inside. version is nil if the tag names none.
type image struct {
	reference, repository string
	version               *version.Version
}

func parseImage(reference string) (_ image, ok bool) {
	parts := imageReference.FindStringSubmatch(reference)
	if parts == nil {
		return image{}, false
	}
	return image{reference: reference, repository: parts[1], version: base.TagRelease(reference)}, true
}

func (i image) before(line uint) bool { return base.TagBefore(i.reference, line) }

func (i image) onAnotherLineThan(other image) bool {
	isMooncake := func(i image) bool { return i.version != nil && i.version.Major() == 0 && i.version.Minor() == 3 }
	// Masters, members and clients of 0.3.13 and 0.3.14 work together.
	mixes := func(i image) bool { return i.version.Patch() == 13 || i.version.Patch() == 14 }
	return isMooncake(i) && isMooncake(other) && !i.version.EqualTo(other.version) && (!mixes(i) || !mixes(other))
}

func checkImage(r *Result, path *field.Path, reference string) image {
	parsed, ok := parseImage(reference)
	if !ok {
		r.refuse(field.Invalid(path, reference, "must be an image reference such as registry.example.com/mooncake:0.3.13, with no scheme or spaces"))
	} else if name := registryHost.ReplaceAllString(parsed.repository, ""); name != strings.ToLower(name) {
		r.refuse(field.Invalid(path, reference, "no runtime can pull a repository with capital letters; write it in lower case"))
	}
	return parsed
}

func (rules Rules) checkImages(r *Result, backend *v1alpha1.KVCacheBackend) {
	shared := checkImage(r, specPath.Child("image"), rules.Config.Image(backend))
	leader, leaderImagePath := shared, specPath.Child("image")
	if own := backend.Leader().Image; own != "" {
		leaderImagePath = leaderPath.Child("image")
		leader = checkImage(r, leaderImagePath, own)
	}
	warnOfLeaderImage(r, leaderImagePath, backend.Leader(), leader)
	for i, secret := range backend.Spec.ImagePullSecrets {
		path := specPath.Child("imagePullSecrets").Index(i).Child("name")
		if checkObjectName(r, path, secret.Name); secret.Name == "" {
			r.warn(path, "is empty, so the entry has no effect")
		}
	}
	for i, group := range backend.Groups() {
		path, member := membersPath.Index(i), shared
		if group.Image != "" {
			member = checkImage(r, path.Child("image"), group.Image)
		}
		if member.onAnotherLineThan(leader) {
			r.warn(path.Child("image"), "Mooncake 0.3.%d under a 0.3.%d leader passes every probe and fails every write; use one version for both",
				member.version.Patch(), leader.version.Patch())
		}
		if group.Disk() != nil && member.before(diskTierSince) {
			r.warn(path.Child("localDisks"), "members of %s ignore the disk tier; use Mooncake 0.3.%d or later", member.reference, diskTierSince)
		}
	}
}

func warnOfLeaderImage(r *Result, path *field.Path, leader *v1alpha1.Leader, image image) {
	if leader.KeepsCache() && image.before(handoverSince) {
		r.warn(path, "%s cannot hand its index over, so each change of leader will lose the keys in DRAM; use 0.3.%d or later", image.reference, handoverSince)
	}
	if leader.MultiTenancyEnabled() && image.before(tenantsSince) {
		r.warn(path, "the master of %s would exit at start with multiTenancy on; set leader.multiTenancy: false or use 0.3.%d or later",
			image.reference, tenantsSince)
	}
	upstream := strings.Contains("/"+image.repository, "/kvcacheai/mooncake")
	if leader.Mode().Native && (upstream || image.before(leaseSince)) {
		r.warn(path, "%s has no Lease support, which electionBackend Kubernetes needs under handover None; set leader.handover to KeepCache, or electionBackend to Supervisor",
			image.reference)
	}
	for i, entry := range leader.ExtraArgs {
		flag, _ := base.ParseFlag(entry) // A malformed entry is refused elsewhere, and names no known flag.
		if known, ok := base.KnownLeaderFlag(flag.Key()); ok && known.Since > oldestKnownLine && image.before(known.Since) {
			r.warn(leaderPath.Child("extraArgs").Index(i), "the master of %s would exit on -%s, which needs Mooncake 0.3.%d",
				image.reference, flag.Key(), known.Since)
		}
	}
}
