package inject

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

// invocation is one command that starts the engine, whether the container's own or a script's.
type invocation struct {
	*injection
	command *cmdline.Command
	// leading and options are the engine's arguments, as they were before any edit.
	leading []cmdline.Word
	options []cmdline.Option
}

func (in *injection) newInvocation(command *cmdline.Command, arguments []cmdline.Word) *invocation {
	leading, options := cmdline.Options(arguments)
	return &invocation{injection: in, command: command, leading: leading, options: options}
}

// all returns each use of an option, under any of its names.
func (c *invocation) all(names ...string) []cmdline.Option {
	var found []cmdline.Option
	for _, option := range c.options {
		if slices.Contains(names, option.Name) {
			found = append(found, option)
		}
	}
	return found
}

// last returns the use of an option that the engine heeds.
func (c *invocation) last(name string) (_ cmdline.Option, found bool) {
	if uses := c.all(name); len(uses) > 0 {
		return uses[len(uses)-1], true
	}
	return cmdline.Option{}, false
}

func (c *invocation) refuseOption(option cmdline.Option, detail string) {
	c.refuse(field.Invalid(c.entryPath(option.Word.Entry), strings.TrimSpace(fmt.Sprintf("%.60s %.200s", cmdline.Word{Text: option.Name}, option.Value())), detail))
}

// requiredOption is an option that the Binding decides.
type requiredOption struct {
	name, value string
	// spell, if set, gives one spelling to the values that mean the same.
	spell func(string) string
}

func (r requiredOption) agrees(given string) bool {
	return given == r.value || r.spell != nil && r.spell(given) == r.value
}

// require adds an option unless the command has it, and refuses another value. A value that is unknown,
// or that the script itself offers to be overridden, is overridden.
func (c *invocation) require(need requiredOption) {
	given, found := c.last(need.name)
	switch value := given.Value(); {
	case !found:
		c.command.Append(need.name, need.value)
	case need.agrees(value.Text):
	case !value.Known() || given.Word.Overridable:
		c.warn(c.entryPath(given.Word.Entry), "%s %.40q is overridden by the Binding's %s; remove the option", need.name, value, need.value)
		c.command.Append(need.name, need.value)
	default:
		c.refuseOption(given, fmt.Sprintf("the Binding needs %s; remove the option and it will be injected", need.value))
	}
}

func (c *invocation) requireSwitch(name string, aliases ...string) {
	if len(c.all(append(aliases, name)...)) == 0 {
		c.command.Append(name)
	}
}

func (c *invocation) forbid(name, why string) {
	if given, found := c.last(name); found {
		c.refuseOption(given, why+"; remove the option")
	}
}

const cacheDTypeOption = "--kv-cache-dtype"

// shape returns the options that have the engine lay out its blocks as the domain says.
func (c *invocation) shape() []requiredOption {
	var needs []requiredOption
	if c.target.BlockSize > 0 {
		needs = append(needs, requiredOption{name: c.engine.server.blockSizeOption, value: strconv.Itoa(int(c.target.BlockSize))})
	}
	if c.target.DType != "" {
		needs = append(needs, requiredOption{cacheDTypeOption, engineDType(c.target.DType), engineDType})
	}
	return needs
}

func (c *invocation) requireShape() {
	c.checkDType()
	for _, need := range c.shape() {
		c.require(need)
	}
}

// engineDType spells a data type as both engines accept it.
func engineDType(dtype string) string {
	switch dtype = strings.ToLower(dtype); dtype {
	case "bf16":
		return "bfloat16"
	case "fp16", "half":
		return "float16"
	}
	return dtype
}
