package cmdline

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScriptBytes is the longest argument that Linux passes to a program.
const maxScriptBytes = 128 << 10

// Script is the inline script of a shell.
type Script struct {
	// Entry is its index among the container's command and args.
	Entry int
	// Err says why it could not be parsed, in which case it has no commands.
	Err error
	// Commands are its simple commands, wherever they stand in lists, pipes, branches, loops and functions.
	// Those of a command substitution are left out, since they run for their output.
	Commands []*Command
	// Forwards is true if it uses "$@", and words added to the container's args would end up there as they are.
	Forwards bool

	assignments map[string]int
	// values has the offsets at which each variable's assigned values start, and unset the names given to unset.
	values map[string][]int
	unset  []string
	source string
	edits  []edit
}

// Unsets reports whether the script removes a variable.
func (s *Script) Unsets(name string) bool { return slices.Contains(s.unset, name) }

// PrependTo puts a folder in front of each value that the script gives a search path.
func (s *Script) PrependTo(name, folder string) {
	if len(s.values[name]) == 0 {
		return
	}
	kept := regexp.MustCompile(`^(` + regexp.QuoteMeta(folder) + `|"?\$\{?` + name + `)\b`)
	for _, at := range s.values[name] {
		switch rest := s.source[at:]; {
		case kept.MatchString(rest):
		case emptyValue.MatchString(rest):
			s.edits = append(s.edits, edit{at, at, folder})
		default:
			s.edits = append(s.edits, edit{at, at, folder + ":"})
		}
	}
}

var emptyValue = regexp.MustCompile(`^(""|'')?($|[\s;&|)])`)

func parse(source string) (*syntax.File, error) {
	if len(source) > maxScriptBytes {
		return nil, fmt.Errorf("it is longer than the %d KiB that Linux passes to a program", maxScriptBytes>>10)
	}
	// Bash's grammar includes POSIX's, and sh is often bash.
	return syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source), "")
}

// Assigns reports whether the script gives a variable a value of its own.
func (s *Script) Assigns(name string) bool { return s.assignments[name] > 0 }

var allArguments = regexp.MustCompile(`"\$(@|\{@\})"`)

// parseScript takes the words after the script too. The first of them is $0, and the rest are "$@".
func parseScript(source Word, rest []Word, env *environment) *Script {
	script := &Script{Entry: source.Entry, assignments: map[string]int{}, values: map[string][]int{}, source: source.Text}
	file, err := parse(source.Text)
	if script.Err = err; err != nil {
		script.Forwards = len(rest) > 0 && allArguments.MatchString(source.Text)
		return script
	}
	sh := newShell(script, source.Text, rest, env)
	sh.survey(file)
	for _, statement := range file.Stmts {
		syntax.Walk(statement, func(node syntax.Node) bool {
			switch node := node.(type) {
			case *syntax.CmdSubst, *syntax.ProcSubst:
				return false
			case *syntax.CallExpr:
				if isEval(node) {
					if command := sh.evaluated(node); command != nil {
						script.Commands = append(script.Commands, command)
					}
				} else if len(node.Args) > 0 {
					script.Commands = append(script.Commands, sh.command(node))
				}
			}
			return true
		})
		sh.learn(statement)
	}
	return script
}
