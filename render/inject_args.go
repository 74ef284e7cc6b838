package render

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// option is one long option on an engine's command line.
type option struct {
	path  *field.Path
	value string
}

// options finds each use of an option, as "--name value" or "--name=value", with underscores or dashes.
func (in *injection) options(name string) []option {
	var found []option
	words := slices.Concat(in.container.Command, in.container.Args)
	for i, word := range words {
		key, value, joined := strings.Cut(word, "=")
		if strings.ReplaceAll(key, "_", "-") != name {
			continue
		}
		if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			value = words[i+1]
		}
		found = append(found, option{in.wordPath(i), value})
	}
	return found
}

// wordPath locates a word of the whole command line.
func (in *injection) wordPath(i int) *field.Path {
	if commandWords := len(in.container.Command); i >= commandWords {
		return in.path.Child("args").Index(i - commandWords)
	}
	return in.path.Child("command").Index(i)
}

// requireOption appends an option, unless the container has it with a value that agrees.
func (in *injection) requireOption(name, value string, agrees func(given string) bool) {
	given := in.options(name)
	if len(given) == 0 {
		in.container.Args = append(in.container.Args, name, value)
	}
	for _, o := range given {
		if o.value != value && (agrees == nil || !agrees(o.value)) {
			in.refuse(field.Invalid(o.path, name+" "+o.value, fmt.Sprintf("the Binding needs %s; remove the option and it will be injected", value)))
		}
	}
}

func (in *injection) requireSwitch(name string, aliases ...string) {
	if !slices.ContainsFunc(append(aliases, name), func(name string) bool { return len(in.options(name)) > 0 }) {
		in.container.Args = append(in.container.Args, name)
	}
}

func (in *injection) forbidOption(name, why string) {
	for _, o := range in.options(name) {
		in.refuse(field.Invalid(o.path, name, why+"; remove the option"))
	}
}

// requireShape has the engine lay out its blocks as the domain says.
func (in *injection) requireShape(blockSizeOption string) {
	if in.target.BlockSize > 0 {
		in.requireOption(blockSizeOption, strconv.Itoa(int(in.target.BlockSize)), nil)
	}
	if dtype := engineDType(in.target.DType); dtype != "" {
		in.requireOption("--kv-cache-dtype", dtype, func(given string) bool { return engineDType(given) == dtype })
	}
}

// engineDType spells a data type as both engines accept it.
func engineDType(dtype string) string {
	switch dtype = strings.ToLower(dtype); dtype {
	case "bf16":
		return "bfloat16"
	case "fp16":
		return "float16"
	}
	return dtype
}

var (
	shellPrograms = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	scriptOption  = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	forwardsArgs  = regexp.MustCompile(`"\$(@|\{@\})"`)
)

// checkArgsArrive refuses a command line on which appended arguments would never reach the engine.
func (in *injection) checkArgsArrive() {
	words := slices.Concat(in.container.Command, in.container.Args)
	if len(words) == 0 {
		in.refuse(field.Required(in.path.Child("args"),
			"added arguments would replace the image's default ones; give the engine's command line in command or args"))
		return
	}
	// With no command, a leading -c is meant for an image whose entrypoint is a shell.
	shell := slices.IndexFunc(words, func(word string) bool { return slices.Contains(shellPrograms, path.Base(word)) })
	if shell < 0 && (len(in.container.Command) > 0 || !scriptOption.MatchString(words[0])) {
		return
	}
	script := inlineScript(words, shell+1)
	// The word after the script becomes $0, so there must be one for "$@" to get all that is added.
	if script < 0 || script+1 < len(words) && forwardsArgs.MatchString(words[script]) {
		return
	}
	in.refuse(field.Invalid(in.wordPath(min(script, len(words)-1)), strings.Join(words[:script], " "),
		`a shell's -c would swallow the added arguments; start the engine directly, or end the script's engine command with "$@" and put one word, such as sh, after the script`))
}

// inlineScript returns the index of the script that a shell's options, which start at from, tell it
// to run. It is -1 if the shell runs a file.
func inlineScript(words []string, from int) int {
	inline, i := false, from
	for ; i < len(words) && (strings.HasPrefix(words[i], "-") || strings.HasPrefix(words[i], "+")); i++ {
		word := words[i]
		inline = inline || scriptOption.MatchString(word)
		if !strings.HasPrefix(word, "--") && strings.ContainsAny(word, "oO") {
			i++ // The next word is the name of a shell option, as in -o pipefail.
		}
	}
	if !inline {
		return -1
	}
	return min(i, len(words))
}
