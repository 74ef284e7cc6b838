// Package cmdline reads a container's command line as its programs will get it, and edits it. It follows
// both steps between a manifest and a process: the kubelet's $(VAR) expansion, and a shell's -c script.
package cmdline

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Line is a container's command and args.
type Line struct {
	// Outer is the command that the kubelet starts.
	Outer *Command
	// Script is what Outer gives a shell to run, if anything.
	Script *Script

	container *corev1.Container
	env       *environment
	entries   []expansion
}

// Read takes a container's command line apart. Edits to its commands reach the container with Write.
func Read(container *corev1.Container) *Line {
	line := &Line{Outer: &Command{}, container: container, env: newEnvironment(container.Env)}
	for i, entry := range slices.Concat(container.Command, container.Args) {
		expanded := line.env.expand(entry)
		line.entries = append(line.entries, expanded)
		line.Outer.Words = append(line.Outer.Words, Word{Text: expanded.text, Entry: i, replaceable: true})
	}
	if entry := line.findScript(); entry == len(line.entries) {
		line.Script = &Script{Entry: entry - 1, Err: errors.New("the shell's -c has no script")}
	} else if entry >= 0 {
		line.Script = parseScript(line.Outer.Words[entry], line.Outer.Words[entry+1:], line.env)
	}
	return line
}

// Env returns the value that the container's env gives a variable.
func (l *Line) Env(name string) (_ Word, defined bool) {
	value, defined := l.env.values[name]
	return Word{Text: value}, defined
}

// Hides reports whether the command line and the variables spell an option more often than a command is seen to get it.
func (l *Line) Hides(option string) bool {
	spelled := 0
	count := func(text string) int { return strings.Count(strings.ReplaceAll(text, "_", "-"), option) }
	for _, entry := range slices.Concat(l.container.Command, l.container.Args) {
		spelled += count(entry)
	}
	for _, variable := range l.container.Env {
		spelled += count(variable.Value)
	}
	commands := []*Command{l.Outer}
	if l.Script != nil {
		commands = l.Script.Commands
	}
	for _, command := range commands {
		for _, word := range command.Words {
			if isOption(word.Text) && newOption(word).Name == option {
				spelled--
			}
		}
	}
	return spelled > 0
}

var (
	shells       = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	scriptOption = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
)

// IsShell reports whether a word names a shell.
func IsShell(word Word) bool { return slices.Contains(shells, path.Base(word.Text)) }

// findScript returns the index of the word that a shell runs as its -c script, which is past the end if that
// is missing. Without a -c it returns -1.
func (l *Line) findScript() int {
	words := l.Outer.Words
	shell := slices.IndexFunc(words, IsShell)
	// With no command, a leading -c is meant for an image whose entrypoint is a shell.
	entrypointIsShell := len(l.container.Command) == 0 && len(words) > 0 && scriptOption.MatchString(words[0].Text)
	if entrypointIsShell {
		shell = -1
	} else if shell < 0 {
		return -1
	}
	inline, i := false, shell+1
	for ; i < len(words) && (strings.HasPrefix(words[i].Text, "-") || strings.HasPrefix(words[i].Text, "+")); i++ {
		option := words[i].Text
		inline = inline || scriptOption.MatchString(option)
		if !strings.HasPrefix(option, "--") && strings.ContainsAny(option, "oO") {
			i++ // The next word is the name of a shell option, as in -o pipefail.
		}
	}
	if !inline {
		return -1
	}
	return min(i, len(words))
}

// ErrUnwritable means that the kubelet would not expand an edited entry to the intended text.
var ErrUnwritable = errors.New("the kubelet would read the added words as part of a $( reference")

// Write stores the edits in the container. Every byte outside them stays as it was.
func (l *Line) Write() error {
	edits := map[int][]edit{}
	for _, replaced := range l.Outer.replaced {
		edits[replaced.old.Entry] = []edit{{end: len(replaced.old.Text), text: replaced.text}}
	}
	if l.Script != nil {
		if len(l.Script.edits) > 0 {
			edits[l.Script.Entry] = l.Script.edits
		}
		for _, command := range l.Script.Commands {
			edits[l.Script.Entry] = append(edits[l.Script.Entry], command.scriptEdits()...)
		}
	}
	for i, list := range edits {
		written, ok := l.entries[i].rewrite(list, l.env)
		if !ok {
			return ErrUnwritable
		}
		if commandWords := len(l.container.Command); i < commandWords {
			l.container.Command[i] = written
		} else {
			l.container.Args[i-commandWords] = written
		}
	}
	for _, word := range l.Outer.appended {
		l.container.Args = append(l.container.Args, Escape(word))
	}
	return nil
}
