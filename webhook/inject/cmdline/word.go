package cmdline

import (
	"regexp"
	"strings"
)

// Word is one argument of a command.
type Word struct {
	// Text is the argument. Each part that is known only once the Pod runs stands as a placeholder,
	// which is written back as the reference it came from if the text is used in an edit.
	Text string
	// Entry is the index, among the container's command and args, of the string that holds the word.
	Entry int
	// Overridable is true of a script's word that comes before "$@", which the container's args can override.
	Overridable bool

	// replaceable is true if the word has source text of its own, which in a script lies from start to end.
	replaceable bool
	start, end  int
}

// Placeholders are delimited by Unicode noncharacters, which are reserved for such use within a program.
const (
	kubeletOpen, kubeletClose = "\uFDD0", "\uFDD1"
	shellOpen, shellClose     = "\uFDD2", "\uFDD3"
	delimiters                = kubeletOpen + kubeletClose + shellOpen + shellClose
)

var (
	kubeletPlaceholder = regexp.MustCompile(kubeletOpen + "[^" + kubeletClose + "]*" + kubeletClose)
	shellPlaceholder   = regexp.MustCompile(shellOpen + "([^" + shellClose + "]*)" + shellClose)
	spellOut           = strings.NewReplacer(kubeletOpen, "$(", kubeletClose, ")", shellOpen, "", shellClose, "")
	escapeForKubelet   = strings.NewReplacer("$", "$$", kubeletOpen, "$(", kubeletClose, ")")
)

// Known reports whether the whole word is known before the Pod runs.
func (w Word) Known() bool { return !strings.ContainsAny(w.Text, delimiters) }

// String returns the word with each unknown part spelled as in the manifest.
func (w Word) String() string { return spellOut.Replace(w.Text) }

// Escape returns what a container's args or env must hold for the kubelet to make text of it.
func Escape(text string) string { return escapeForKubelet.Replace(text) }

// Reference returns the placeholder for one of the container's variables.
func Reference(name string) string { return kubeletOpen + name + kubeletClose }

var needsNoQuotes = regexp.MustCompile(`^[-\w./:=,+@]+$`)

// quote spells text as one word of any POSIX shell. The parser's own Quote refuses noncharacters, and
// would pick double quotes, in which the value of a $(VAR) could be expanded again.
func quote(text string) string {
	if needsNoQuotes.MatchString(text) {
		return text
	}
	literal := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var quoted strings.Builder
	from := 0
	for _, match := range shellPlaceholder.FindAllStringSubmatchIndex(text, -1) {
		quoted.WriteString(literal(text[from:match[0]]) + `"` + text[match[2]:match[3]] + `"`)
		from = match[1]
	}
	return quoted.String() + literal(text[from:])
}
