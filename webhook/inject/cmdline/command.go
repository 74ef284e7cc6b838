package cmdline

import (
	"path"
	"strings"
)

// Command is a program with its arguments: the container's own, or a simple command of its script.
// Its Words stay as they were read, whatever the edits.
type Command struct {
	Words []Word

	// end is where a script's command takes more words.
	end int
	// evaluated is true if eval reads those words once more.
	evaluated bool
	appended  []string
	replaced  []replacement
}

type replacement struct {
	old  Word
	text string
}

// Option is one use of an option.
type Option struct {
	// Name has dashes in place of underscores, up to its first dot.
	Name string
	// Word is the word that names the option.
	Word Word
	// Values are the text after "=", or else the words up to the next option.
	Values []Word

	joined bool
}

// Value returns the option's first value, which is empty if it has none.
func (o Option) Value() Word {
	if len(o.Values) == 0 {
		return Word{Entry: o.Word.Entry}
	}
	return o.Values[0]
}

// Options reads words as Python's argparse does, and returns too those that precede the first option.
func Options(words []Word) (leading []Word, options []Option) {
	for _, word := range words {
		last := len(options) - 1
		switch {
		case isOption(word.Text):
			options = append(options, newOption(word))
		case last < 0:
			leading = append(leading, word)
		default:
			options[last].Values = append(options[last].Values, word)
		}
	}
	return leading, options
}

func isOption(text string) bool {
	return len(text) > 1 && text[0] == '-' && (text[1] < '0' || text[1] > '9')
}

func newOption(word Word) Option {
	name, text, joined := strings.Cut(word.Text, "=")
	head, _, _ := strings.Cut(name, ".")
	option := Option{Name: strings.ReplaceAll(head, "_", "-") + name[len(head):], Word: word, joined: joined}
	if joined {
		value := word
		value.Text = text
		option.Values = []Word{value}
	}
	return option
}

// Append adds words to the end of the command.
func (c *Command) Append(words ...string) { c.appended = append(c.appended, words...) }

// SetValue gives an option of the command another value. Where the old one shares its source with other
// words, as in a variable that holds several, the option is repeated at the end, since the last use wins.
func (c *Command) SetValue(option Option, text string) {
	switch {
	case option.joined && option.Word.replaceable:
		c.replaced = append(c.replaced, replacement{option.Word, option.Name + "=" + text})
	case !option.joined && option.Value().replaceable:
		c.replaced = append(c.replaced, replacement{option.Value(), text})
	default:
		c.Append(option.Name, text)
	}
}

// PrependTo puts a folder in front of a search path that the env program sets.
func (c *Command) PrependTo(name, folder string) {
	if len(c.Words) == 0 || path.Base(c.Words[0].Text) != "env" {
		return
	}
	for _, word := range c.Words {
		if value, assigns := strings.CutPrefix(word.Text, name+"="); assigns && !strings.HasPrefix(value, folder) {
			c.replaced = append(c.replaced, replacement{word, strings.TrimSuffix(name+"="+folder+":"+value, ":")})
		}
	}
}

func (c *Command) scriptEdits() []edit {
	var edits []edit
	for _, replaced := range c.replaced {
		edits = append(edits, edit{replaced.old.start, replaced.old.end, quote(replaced.text)})
	}
	for _, word := range c.appended {
		if word = quote(word); c.evaluated {
			word = quote(word)
		}
		edits = append(edits, edit{c.end, c.end, " " + word})
	}
	return edits
}
