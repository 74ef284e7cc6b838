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

// ChangesIndexFormat reports whether two images' tags lie on either side of Mooncake 0.3.14, which replaced the snapshot by a log.
func ChangesIndexFormat(image, other string) bool {
	first, second := MooncakeVersion(image), MooncakeVersion(other)
	logs := func(release string) bool {
		parsed, err := version.ParseGeneric(release)
		return err == nil && parsed.AtLeast(version.MajorMinor(0, 3).WithPatch(14))
	}
	return first != "" && second != "" && logs(first) != logs(second)
}
