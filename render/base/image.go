package base

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"
)

var versionTag = regexp.MustCompile(`:v?(\d{1,4}\.\d{1,4}\.\d{1,4}(?:\.post\d{1,4})?)(?:[^\d/][^/]*)?$`)

// MooncakeVersion returns the release that an image's tag names, or "". No store process tells its own.
func MooncakeVersion(image string) string {
	if found := versionTag.FindStringSubmatch(image); found != nil {
		return found[1]
	}
	return ""
}

// TagRelease is MooncakeVersion as numbers, without any "post", or nil.
func TagRelease(image string) *version.Version {
	parsed, _ := version.ParseGeneric(MooncakeVersion(image)) // It fails only on "".
	return parsed
}

// TagBefore reports whether an image's tag names a release before Mooncake 0.3.patch.
func TagBefore(image string, patch uint) bool {
	release := TagRelease(image)
	return release != nil && release.LessThan(version.MajorMinor(0, 3).WithPatch(patch))
}

// ChangesIndexFormat reports whether two images' tags lie on either side of Mooncake 0.3.14, which replaced the snapshot by a log.
func ChangesIndexFormat(image, other string) bool {
	return MooncakeVersion(image) != "" && MooncakeVersion(other) != "" && TagBefore(image, 14) != TagBefore(other, 14)
}
