package inject

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

// keyOption is an option on which the bytes of a cache block depend. A change to these tables changes
// the keys of new Pods, which then share nothing with running ones; a test pins the prefixes.
type keyOption struct {
	name    string
	aliases []string
	// unset is the value that means the same as leaving the option out.
	unset string
}

// configOption names a file of further options, in both servers.
const configOption = "--config"

// injectedPrefix matches a key prefix of the operator's own making. One found in a Pod came with a copy
// of an injected Pod, perhaps edited since, and is derived again.
var injectedPrefix = regexp.MustCompile(`^kvcache-[0-9a-f]{16}$`)

func (in *injection) scopesByModel() bool { return in.target.KeyScope == v1alpha1.KeyScopeModel }

// keyPrefix returns what keeps this engine's keys apart from those of other weights, or "" if nothing asks
// for that. settled holds the options that injection sets, with their values.
func (c *invocation) keyPrefix(settled []requiredOption) string {
	identity := map[string][]string{}
	if c.scopesByModel() {
		identity = c.modelIdentity(settled)
	}
	if c.modelRevision != "" {
		identity[v1alpha1.AnnotationModelRevision] = []string{c.modelRevision}
	}
	if len(identity) == 0 {
		return ""
	}
	return "kvcache-" + base.Hash(identity)
}

// modelIdentity is what the command line says of the weights and the cache's layout, by option.
func (c *invocation) modelIdentity(settled []requiredOption) map[string][]string {
	s := c.engine.server
	given := map[string][]cmdline.Word{}
	if len(c.leading) > 0 {
		given[s.modelOption] = c.leading
	}
	for _, option := range c.options {
		name, matters := s.keyOption(option.Name)
		isSettled := slices.ContainsFunc(settled, func(need requiredOption) bool { return need.name == name })
		if matters && !isSettled {
			given[name] = option.Values
		} else if rest := afterValue(option); slices.ContainsFunc(rest, isUnknown) {
			// A variable that stands on its own, as $EXTRA_ARGS does, may hold any options.
			given[otherWords] = append(given[otherWords], rest...)
		}
	}
	for _, need := range settled {
		given[need.name] = []cmdline.Word{{Text: need.value}}
	}
	if len(given[s.modelOption]) == 0 {
		given[otherWords] = c.possibleModels()
	}
	c.warnUnresolved(given)

	identity := map[string][]string{}
	for name, words := range given {
		if values := spellValues(name, words); !s.isUnset(name, values) {
			identity[name] = values
		}
	}
	return identity
}

// otherWords stands in an identity for the words that may name the weights under no known option.
const otherWords = "other"

func afterValue(option cmdline.Option) []cmdline.Word {
	return option.Values[min(1, len(option.Values)):]
}

func isUnknown(word cmdline.Word) bool { return !word.Known() }

// possibleModels stands in for a model that is not named in the usual place: it is one of the options' values.
func (c *invocation) possibleModels() []cmdline.Word {
	var words []cmdline.Word
	for _, option := range c.options {
		switch option.Name {
		case transferOption, storageBackendOption, storageConfigOption, cacheDTypeOption, c.engine.server.blockSizeOption:
			words = append(words, afterValue(option)...)
		default:
			words = append(words, option.Values...)
		}
	}
	return words
}

// warnUnresolved says when two Pods with the same prefix may still run other weights.
func (c *invocation) warnUnresolved(given map[string][]cmdline.Word) {
	if c.modelRevision != "" {
		return
	}
	const remedy = "so other weights may get the same keys; name them in the annotation " + v1alpha1.AnnotationModelRevision
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if i := slices.IndexFunc(given[name], isUnknown); i >= 0 {
			c.warn(c.entryPath(given[name][i].Entry), "%.40q is not known until the Pod runs, %s", given[name][i], remedy)
			return
		}
	}
	_, hasConfig := given[configOption]
	if c.wrapped || hasConfig || len(given[c.engine.server.modelOption]) == 0 {
		c.warn(c.path, "the model cannot be told from the command line alone, %s", remedy)
	}
}

// warnUnscoped says that the Pod's or the Binding's wish for separate keys has no effect.
func (in *injection) warnUnscoped(cause, remedy string) {
	switch {
	case in.modelRevision != "":
		in.warn(AnnotationPath(v1alpha1.AnnotationModelRevision), "has no effect, since %s; %s", cause, remedy)
	case in.scopesByModel():
		in.warn(AnnotationPath(v1alpha1.AnnotationBinding), "its keyScope has no effect, since %s; %s", cause, remedy)
	}
}

// keyOption returns the usual name of an option on which keys depend. Like the servers' parsers, it takes
// an abbreviation, and a path into a JSON value such as --hf-overrides.rope_theta.
func (s *server) keyOption(given string) (name string, found bool) {
	head, _, _ := strings.Cut(given, ".")
	var abbreviated []string
	for _, option := range s.keyOptions {
		for _, spelling := range append([]string{option.name}, option.aliases...) {
			if spelling == head {
				return option.name + given[len(head):], true
			}
			if len(head) > len("--") && strings.HasPrefix(spelling, head) && !slices.Contains(abbreviated, option.name) {
				abbreviated = append(abbreviated, option.name)
			}
		}
	}
	if len(abbreviated) != 1 {
		return "", false
	}
	return abbreviated[0] + given[len(head):], true
}

func (s *server) isUnset(name string, values []string) bool {
	return len(values) == 1 && slices.ContainsFunc(s.keyOptions, func(o keyOption) bool { return o.name == name && o.unset == values[0] })
}

// spellValues gives one spelling to values that mean the same.
func spellValues(name string, words []cmdline.Word) []string {
	var values []string
	for _, word := range words {
		value := strings.TrimRight(word.String(), "/")
		if strings.HasSuffix(name, "dtype") {
			value = strings.Replace(engineDType(value), "half", "float16", 1)
		} else if object := parseObject([]byte(value)); object != nil {
			value = object.String()
		}
		values = append(values, value)
	}
	return values
}
