package cmdline

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unnest undoes the second placeholder that an unknown part gets when its text is read again.
var unnest = strings.NewReplacer(shellOpen+shellOpen, shellOpen, shellClose+shellClose, shellClose)

// evaluated returns the command that ends the text of an eval, or nil. Eval joins its arguments, so words
// that are added to it reach that command, at the cost of one level of quotes.
func (sh *shell) evaluated(call *syntax.CallExpr) *Command {
	inner := *sh
	inner.joinsArguments = true
	var fields []string
	for _, word := range call.Args[1:] {
		fields = append(fields, inner.fields(word)...)
	}
	// The last word stands for the added ones, which a comment, a line's end or an "&" would cut off.
	inner.source, inner.joinsArguments = strings.Join(fields, " ")+" added", false
	file, err := parse(inner.source)
	if err != nil {
		return nil
	}
	for node := range syntax.Preorder(file) {
		if last, ok := node.(*syntax.CallExpr); ok && len(last.Args) > 1 && int(last.End().Offset()) == len(inner.source) {
			command := &Command{end: int(call.End().Offset()), evaluated: true}
			for _, word := range inner.command(&syntax.CallExpr{Args: last.Args[:len(last.Args)-1]}).Words {
				command.Words = append(command.Words, Word{Text: unnest.Replace(word.Text), Entry: word.Entry, Overridable: word.Overridable})
			}
			return command
		}
	}
	return nil
}

func isEval(call *syntax.CallExpr) bool { return len(call.Args) > 0 && call.Args[0].Lit() == "eval" }

// joinedArguments is what "$@" adds to the text of an eval.
func (sh *shell) joinedArguments() string {
	var texts []string
	for _, word := range sh.forwarded() {
		texts = append(texts, word.Text)
	}
	return strings.Join(texts, " ")
}
