package base

import (
	"errors"
	"regexp"
	"strings"
)

// Flag is one extraArgs entry, reduced to what the store's flag parser makes of it.
type Flag struct {
	// Name has no leading dashes, and underscores for the other dashes.
	Name string
	// Value is what follows the first equals sign, if HasValue says that there is one.
	Value    string
	HasValue bool
}

var flagName = regexp.MustCompile(`^[A-Za-z0-9_]+$`)

// ParseFlag reads one entry. The error tells a user how to write it instead.
func ParseFlag(entry string) (Flag, error) {
	key, value, hasValue := strings.Cut(entry, "=")
	name := strings.ReplaceAll(strings.TrimLeft(key, "-"), "-", "_")
	switch {
	case strings.Contains(key, "$("):
		return Flag{}, errors.New("a $(VAR) in the key could expand to any flag; spell the key out")
	case !strings.HasPrefix(entry, "-"):
		return Flag{}, errors.New("not a flag; write the key and its value as one -key=value entry")
	case strings.Trim(entry, "-") == "":
		return Flag{}, errors.New("bare dashes would make the store ignore the flags after them; remove the entry")
	case !flagName.MatchString(name):
		return Flag{}, errors.New("a key has only letters, digits, dashes and underscores; write one -key=value entry")
	}
	return Flag{Name: name, Value: value, HasValue: hasValue}, nil
}

// Key names the master's flag that f sets: -noX sets X, unless noX is itself a flag.
func (f Flag) Key() string {
	if base, negated := strings.CutPrefix(f.Name, "no"); negated {
		if flag, known := KnownLeaderFlag(base); known && flag.Boolean {
			return base
		}
	}
	return f.Name
}

// Spellings are the names that f may have been meant as, for matching against reserved ones.
func (f Flag) Spellings() []string {
	name := strings.ToLower(f.Name)
	return []string{name, strings.TrimPrefix(name, "no"), strings.TrimPrefix(name, "no_")}
}
