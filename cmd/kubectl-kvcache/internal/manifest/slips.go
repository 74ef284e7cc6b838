package manifest

import (
	"bytes"
	"fmt"
	"regexp"
)

// slips come with text that was pasted from a page or a chat. The parser's errors name none of them.
var slips = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?m)(^ *|[:-])\x{a0}`), "has a non-breaking space; use a plain one"},
}

// withLikelyCause adds the first slip that the text has to a syntax error.
func withLikelyCause(err error, text []byte) error {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%w (line %d %s)", err, 1+bytes.Count(text[:at[0]], []byte("\n")), slip.cause)
		}
	}
	return err
}
