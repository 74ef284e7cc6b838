package cmdline

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// expansionBudget bounds the text that variables may add to one command line, since a few that refer to
// each other could stand for gigabytes. Past it, values count as unknown.
const expansionBudget = 1 << 20

// environment is what is known of a container's variables.
type environment struct {
	values map[string]string
	spent  int
}

func newEnvironment(variables []corev1.EnvVar) *environment {
	env := &environment{values: map[string]string{}}
	for _, variable := range variables {
		if variable.ValueFrom == nil {
			env.values[variable.Name] = env.expand(variable.Value).text
		} else {
			env.values[variable.Name] = Reference(variable.Name)
		}
	}
	return env
}

// afford charges a value to the budget.
func (e *environment) afford(value string) bool {
	e.spent += len(value)
	return e.spent <= expansionBudget
}

// expansion is a string of a manifest, and what the kubelet makes of it.
type expansion struct {
	text   string
	pieces []piece
}

// piece is a stretch of a manifest's string, with the text that it expands to.
type piece struct{ source, text string }

// kubeletSyntax matches an escaped dollar sign, or a reference up to the first closing parenthesis.
var (
	kubeletSyntax = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	variableName  = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
)

func (e *environment) expand(source string) expansion {
	// A delimiter in the manifest itself must not pass for part of a placeholder.
	disarm := func(text string) string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(delimiters, r) {
				return '\uFFFD'
			}
			return r
		}, text)
	}
	var result expansion
	var text strings.Builder
	add := func(source, expanded string) {
		result.pieces = append(result.pieces, piece{source, expanded})
		text.WriteString(expanded)
	}
	from := 0
	for _, match := range kubeletSyntax.FindAllStringIndex(source, -1) {
		if expanded, changes := e.resolve(source[match[0]:match[1]]); changes {
			add(source[from:match[0]], disarm(source[from:match[0]]))
			add(source[match[0]:match[1]], expanded)
			from = match[1]
		}
	}
	add(source[from:], disarm(source[from:]))
	result.text = text.String()
	return result
}

// resolve expands one match of kubeletSyntax. A name that env lacks may still come from envFrom or from
// a later webhook. Anything else between the parentheses stays, and is the shell's.
func (e *environment) resolve(match string) (text string, changes bool) {
	if match == "$$" {
		return "$", true
	}
	name := match[2 : len(match)-1]
	value, defined := e.values[name]
	if defined && e.afford(value) {
		return value, true
	}
	return Reference(name), defined || variableName.MatchString(name)
}

// edit replaces a range of an expanded text.
type edit struct {
	start, end int
	text       string
}

// rewrite returns the manifest's string that expands to the edited text. A reference keeps its spelling
// unless an edit falls inside its value.
func (x expansion) rewrite(edits []edit, env *environment) (source string, ok bool) {
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var written, wanted strings.Builder
	rest := x.pieces
	// advance passes over length bytes of the text, and returns their source.
	advance := func(length int) string {
		var passed strings.Builder
		for ; len(rest) > 0 && len(rest[0].text) <= length; rest = rest[1:] {
			passed.WriteString(rest[0].source)
			length -= len(rest[0].text)
		}
		if length > 0 {
			var head piece
			head, rest[0] = rest[0].split(length)
			passed.WriteString(head.source)
		}
		return passed.String()
	}
	from := 0
	for _, e := range edits {
		written.WriteString(advance(e.start-from) + Escape(e.text))
		wanted.WriteString(x.text[from:e.start] + e.text)
		advance(e.end - e.start)
		from = e.end
	}
	written.WriteString(advance(len(x.text) - from))
	wanted.WriteString(x.text[from:])
	unspent := &environment{values: env.values}
	return written.String(), len(edits) == 0 || unspent.expand(written.String()).text == wanted.String()
}

// split cuts a piece at an offset of its text. A reference gives way to its value.
func (p piece) split(at int) (head, tail piece) {
	head.text, tail.text = p.text[:at], p.text[at:]
	if p.source == p.text {
		return piece{head.text, head.text}, piece{tail.text, tail.text}
	}
	return piece{Escape(head.text), head.text}, piece{Escape(tail.text), tail.text}
}
