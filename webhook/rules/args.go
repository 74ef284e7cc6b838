package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// eachFlag refuses the entries that are malformed, reserved or repeated, and visits the rest.
func eachFlag(r *Result, path *field.Path, entries []string,
	reserved func(base.Flag) (string, bool), visit func(at *field.Path, entry string, flag base.Flag),
) {
	seen := map[string]bool{}
	for i, entry := range entries {
		at := path.Index(i)
		flag, err := base.ParseFlag(entry)
		if err != nil {
			r.refuse(field.Invalid(at, entry, err.Error()))
			continue
		}
		switch reason, isReserved := reserved(flag); {
		case strings.ContainsRune(entry, 0):
			r.refuse(field.Invalid(at, entry, holdsNUL))
		case isReserved:
			r.refuse(field.Invalid(at, entry, reason))
		case seen[flag.Key()]:
			r.refuse(field.Invalid(at, entry, flag.Key()+" is given twice, and only the last would count; keep one"))
		default:
			visit(at, entry, flag)
		}
		seen[flag.Key()] = true
	}
}

func checkLeaderArgs(r *Result, path *field.Path, entries []string) {
	eachFlag(r, path, entries, ReservedLeaderFlag, func(at *field.Path, entry string, flag base.Flag) {
		seconds, notNumber := strconv.Atoi(flag.Value)
		switch known, isKnown := base.KnownLeaderFlag(flag.Key()); {
		case !isKnown:
			r.warn(at, "no known Mooncake version has -%s, and the master exits on an unknown flag; did you mean -%s?",
				flag.Name, nearest(flag.Name, base.KnownLeaderFlags()))
		case !known.Boolean && !flag.HasValue:
			r.refuse(field.Invalid(at, entry, needsValue(flag)))
		case base.SetsClientTTL(flag) && seconds > base.MaxClientTTLSeconds:
			r.refuse(field.Invalid(at, entry, fmt.Sprintf("clients would give up on a paused member before the leader does, "+
				"and their bytes could then land in other keys; use at most %d", base.MaxClientTTLSeconds)))
		case flag.Key() == "put_start_release_timeout_sec" && notNumber == nil && seconds < transferSeconds:
			r.refuse(field.Invalid(at, entry, fmt.Sprintf("a put's memory would go to another key while the put can still write to it; use at least %d", transferSeconds)))
		case flag.Key() == "memory_allocator" && flag.Value != "offset":
			r.warn(at, "the operator has been run only with the offset allocator; cachelib takes no value above 16 MiB")
		}
	})
}

// transferSeconds is longer than the guard lets a transfer live.
const transferSeconds = 60

const holdsNUL = "holds a NUL character, with which no process can start; remove it"

func checkMemberArgs(r *Result, path *field.Path, entries []string) {
	eachFlag(r, path, entries, ReservedMemberFlag, func(at *field.Path, entry string, flag base.Flag) {
		switch {
		case strings.HasPrefix(flag.Name, "D"):
			r.refuse(field.Invalid(at, entry, "the operator adds -D itself; write -key=value"))
		case !flag.HasValue:
			r.refuse(field.Invalid(at, entry, needsValue(flag)))
		case !strings.HasPrefix(strings.TrimLeft(entry, "-"), flag.Name):
			r.refuse(field.Invalid(at, entry, "a member ignores a key with dashes in it; write -"+flag.Name+"="+flag.Value))
		}
	})
}

func needsValue(flag base.Flag) string {
	return fmt.Sprintf("needs its value in the same entry; write -%s=VALUE", flag.Name)
}

// nearest returns the candidate that is the fewest edits away from the start of name.
func nearest(name string, candidates []string) string {
	const enough = 64
	name = name[:min(len(name), enough)]
	return slices.MinFunc(candidates, func(a, b string) int {
		return cmp.Compare(levenshtein.ComputeDistance(name, a), levenshtein.ComputeDistance(name, b))
	})
}
