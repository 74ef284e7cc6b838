package inject

import (
	"slices"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

var ray = &server{commands: []string{"ray start"}}

// joinsRay reports whether the container starts a node of a Ray cluster, and whether that is its head.
func (in *injection) joinsRay() (joins, head bool) {
	nodes := in.find(ray)
	return len(nodes) > 0, slices.ContainsFunc(nodes, func(c *invocation) bool { return len(c.all("--head")) > 0 })
}

// leaveConnectorToGuard is for an engine whose settings are on no command line, or in words that are not known yet.
func (in *injection) leaveConnectorToGuard() {
	if in.engine.connector == "" {
		return
	}
	config := &transferConfig{}
	config.add(in.newConnector())
	in.recomputeFailedLoads(config)
	in.lateConnector = []byte(config.String())
}

func isUnknown(word cmdline.Word) bool { return !word.Known() }

// connectorOutOfSight decides about a connector that may be in a variable or a file. An added option would replace it.
func (c *invocation) connectorOutOfSight() bool {
	option, seen := c.last(transferOption)
	source, opaque := c.opaqueOptions()
	// vLLM heeds the last use, so only the words after one that is seen can matter.
	later := c.command.Words
	if seen {
		last := slices.Index(later, option.Word)
		if len(option.Values) > 0 && slices.Contains(later[last:], option.Value()) {
			last++
		}
		later = later[last+1:]
	}
	mentioned := c.line.Hides(transferOption) && slices.ContainsFunc(later, isUnknown)
	switch {
	case mentioned, opaque && !seen && c.role != "":
		c.warn(c.path, "its %s is not known until the Pod runs, so the guard adds the store's connector to it then", transferOption)
		return true
	case opaque && !seen:
		c.warn(c.entryPath(source.Entry), "if %.40q holds a %s, the injected one replaces it; give that on the command line instead", source, transferOption)
	}
	return false
}

// configOption names a file of further options, in both servers.
const configOption = "--config"

// opaqueOptions returns a word that may stand for any options: a file of them, or a variable on its own, as $EXTRA_ARGS is.
func (c *invocation) opaqueOptions() (_ cmdline.Word, found bool) {
	loose := slices.Clone(c.leading[min(1, len(c.leading)):])
	for _, option := range c.options {
		if option.Name == configOption {
			return option.Value(), true
		}
		loose = append(loose, option.Values[min(1, len(option.Values)):]...)
	}
	if i := slices.IndexFunc(loose, isUnknown); i >= 0 {
		return loose[i], true
	}
	return cmdline.Word{}, false
}
