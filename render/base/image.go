package base

import "regexp"

var versionTag = regexp.MustCompile(`:v?(\d{1,4}\.\d{1,4}\.\d{1,4}(?:\.post\d{1,4})?)(?:[^\d/][^/]*)?$`)

// MooncakeVersion returns the release that an image's tag names, or "". No store process tells its own.
func MooncakeVersion(image string) string {
	if found := versionTag.FindStringSubmatch(image); found != nil {
		return found[1]
	}
	return ""
}
