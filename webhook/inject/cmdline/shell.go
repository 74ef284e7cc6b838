package cmdline

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shell works out a script's words as far as that takes no running. A variable is known if the container
// gives it a literal and the script leaves it alone, or if the script assigns it once, outside any branch.
type shell struct {
	script *Script
	source string
	env    *environment
	// positional holds $0, $1 and so on.
	positional []Word
	// shifts is true if the script may change the positional parameters, or has functions with their own.
	shifts bool
	// joinsArguments is true within the arguments of eval.
	joinsArguments bool
	// assigned holds the script's own variables, once their assignment has been passed.
	assigned map[string]string
}

func newShell(script *Script, source string, positional []Word, env *environment) *shell {
	return &shell{script: script, source: source, env: env, positional: positional, assigned: map[string]string{}}
}

// survey notes all that the script does to its variables, wherever it does so.
func (sh *shell) survey(file *syntax.File) {
	var functionEnd, evalEnd uint
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil && !node.Naked {
				sh.script.assignments[node.Name.Value]++
				if !node.Append && node.Index == nil && node.Array == nil {
					sh.noteValue(node.Name.Value, node.Name.Pos())
				}
			}
		case *syntax.Word:
			// Within a longer word, or under eval, added words would lose their quotes.
			whole := node.End().Offset()-node.Pos().Offset() < maxArgumentsWord && wholeArguments.MatchString(sh.sourceOf(node))
			sh.script.Forwards = sh.script.Forwards || whole && len(sh.positional) > 0 && node.Pos().Offset() >= evalEnd
		case *syntax.WordIter:
			sh.script.assignments[node.Name.Value]++
		case *syntax.ParamExp:
			if node.Param != nil && !syntax.ValidName(node.Param.Value) {
				sh.shifts = sh.shifts || node.Pos().Offset() < functionEnd
			}
		case *syntax.FuncDecl:
			functionEnd = max(functionEnd, node.End().Offset())
		case *syntax.CallExpr:
			sh.surveyBuiltin(node.Args)
			if isEval(node) {
				evalEnd = max(evalEnd, node.End().Offset())
			}
		}
	}
}

const maxArgumentsWord = 16

var (
	wholeArguments = regexp.MustCompile(`^"?\$(@|\{@[^}]*\})"?$`)
	envAssignment  = regexp.MustCompile(`^(\w+)=`)
)

func (sh *shell) noteValue(name string, start syntax.Pos) {
	if at := int(start.Offset()); strings.HasPrefix(sh.source[min(at, len(sh.source)):], name+"=") {
		sh.script.values[name] = append(sh.script.values[name], at+len(name+"="))
	}
}

func (sh *shell) surveyBuiltin(args []*syntax.Word) {
	if len(args) == 0 {
		return
	}
	if env := slices.IndexFunc(args, func(word *syntax.Word) bool { return word.Lit() == "env" }); env >= 0 {
		for _, word := range args[env+1:] {
			if parts := envAssignment.FindStringSubmatch(sh.sourceOf(word)); parts != nil {
				sh.script.assignments[parts[1]]++
				sh.noteValue(parts[1], word.Pos())
			}
		}
	}
	switch args[0].Lit() {
	case "shift":
		sh.shifts = true
	case "set":
		sh.shifts = sh.shifts || slices.ContainsFunc(args, func(word *syntax.Word) bool { return word.Lit() == "--" || word.Lit() == "" })
	case "read", "unset", "getopts":
		for _, word := range args[1:] {
			sh.script.assignments[word.Lit()]++
			if args[0].Lit() == "unset" {
				sh.script.unset = append(sh.script.unset, word.Lit())
			}
		}
	}
}

// learn takes the values of a top-level statement that only assigns.
func (sh *shell) learn(statement *syntax.Stmt) {
	var assignments []*syntax.Assign
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			assignments = command.Assigns
		}
	case *syntax.DeclClause:
		assignments = command.Args
	}
	for _, a := range assignments {
		isScalar := a.Name != nil && a.Value != nil && a.Index == nil && !a.Append
		if isScalar && !statement.Background && sh.script.assignments[a.Name.Value] == 1 {
			// An unknown part may differ when it is used, so the variable is then unknown as a whole.
			if value := sh.quoted(a.Value.Parts, unescapeBare); !strings.Contains(value, shellOpen) {
				sh.assigned[a.Name.Value] = value
			}
		}
	}
}

func (sh *shell) command(call *syntax.CallExpr) *Command {
	command := &Command{end: int(call.End().Offset())}
	for _, word := range call.Args {
		if source := sh.sourceOf(word); source == `"$@"` || source == `"${@}"` {
			for i := range command.Words {
				command.Words[i].Overridable = len(sh.positional) > 0
			}
			if !sh.shifts {
				command.Words = append(command.Words, sh.forwarded()...)
				continue
			}
		}
		fields := sh.fields(word)
		for _, text := range fields {
			command.Words = append(command.Words, Word{
				Text: text, Entry: sh.script.Entry,
				replaceable: len(fields) == 1, start: int(word.Pos().Offset()), end: int(word.End().Offset()),
			})
		}
	}
	return command
}

// forwarded returns the words of "$@".
func (sh *shell) forwarded() []Word {
	var words []Word
	for _, word := range sh.positional[min(1, len(sh.positional)):] {
		if !sh.env.afford(word.Text + strings.Repeat(" ", wordOverhead)) {
			return append(words, Word{Text: shellOpen + "$@" + shellClose, Entry: sh.script.Entry})
		}
		words = append(words, Word{Text: word.Text, Entry: word.Entry})
	}
	return words
}

// wordOverhead is about what a Word takes beside its text.
const wordOverhead = 64

var blanks = regexp.MustCompile(`[ \t\n]+`)

// fields expands a word, which gives several if an unquoted variable holds blanks, and none if it is empty.
func (sh *shell) fields(word *syntax.Word) []string {
	var fields []string
	var current strings.Builder
	started := false
	flush := func() {
		if started {
			fields = append(fields, current.String())
		}
		current.Reset()
		started = false
	}
	for _, part := range word.Parts {
		text := sh.quoted([]syntax.WordPart{part}, unescapeBare)
		if _, splits := part.(*syntax.ParamExp); !splits || strings.Contains(text, shellOpen) {
			current.WriteString(text)
			started = true
			continue
		}
		for i, field := range blanks.Split(text, -1) {
			if i > 0 {
				flush()
			}
			current.WriteString(field)
			started = started || field != ""
		}
	}
	flush()
	return fields
}

// What a backslash escapes outside quotes, and inside double quotes.
var (
	unescapeBare   = regexp.MustCompile(`\\(?s:(.))`)
	unescapeQuoted = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// quoted expands parts to one string.
func (sh *shell) quoted(parts []syntax.WordPart, escapes *regexp.Regexp) string {
	var text strings.Builder
	for _, part := range parts {
		value, known := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			// A $(NAME) that the kubelet leaves alone is a command substitution here, and must stay one.
			value, known = kubeletPlaceholder.ReplaceAllString(escapes.ReplaceAllString(part.Value, "$1"), shellOpen+"$0"+shellClose), true
		case *syntax.SglQuoted:
			value, known = part.Value, !part.Dollar || !strings.Contains(part.Value, `\`)
		case *syntax.DblQuoted:
			value, known = sh.quoted(part.Parts, unescapeQuoted), true
		case *syntax.ParamExp:
			value, known = sh.parameter(part)
		}
		if !known {
			value = shellOpen + sh.sourceOf(part) + shellClose
		}
		text.WriteString(value)
	}
	return text.String()
}

// simpleParameter matches $NAME, ${NAME}, and ${NAME:-...} or ${NAME:?...}, which a value that is set passes unchanged.
var simpleParameter = regexp.MustCompile(`^\$(\w+$|\{\w+(\}$|:[-?=]))`)

func (sh *shell) parameter(expansion *syntax.ParamExp) (value string, known bool) {
	if sh.joinsArguments && !sh.shifts && slices.Contains([]string{"$@", "${@}", "$*", "${*}"}, sh.sourceOf(expansion)) {
		return sh.joinedArguments(), true
	}
	if expansion.Param == nil || !simpleParameter.MatchString(sh.sourceOf(expansion)) {
		return "", false
	}
	name := expansion.Param.Value
	if position, err := strconv.Atoi(name); err == nil {
		if known = !sh.shifts && position < len(sh.positional); known {
			value = sh.positional[position].Text
		}
	} else if sh.script.Assigns(name) {
		value, known = sh.assigned[name]
	} else {
		value, known = sh.env.values[name]
		// The shell gets the variable itself, which a $(VAR) pasted into the script would not equal.
		known = known && Word{Text: value}.Known()
	}
	return value, known && (value != "" || expansion.Exp == nil) && sh.env.afford(value)
}

func (sh *shell) sourceOf(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(sh.source))
	return sh.source[min(int(node.Pos().Offset()), end):end]
}
