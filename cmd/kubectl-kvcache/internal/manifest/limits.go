package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	yamlv3 "go.yaml.in/yaml/v3"
)

// Limits on one file. The manifests of a whole platform, CRDs included, come to a few megabytes.
const (
	// maxBytes applies to the file, and again once its aliases are written out.
	maxBytes  = 16 << 20
	maxValues = 1_000_000
	maxDepth  = 100
)

var (
	errTooLarge = fmt.Errorf("it is larger than %d MiB, counting each alias in full; split it, or leave out what is not needed", maxBytes>>20)
	errTooMany  = fmt.Errorf("it has more than %d values; split it, or leave out what is not needed", maxValues)
	errTooDeep  = fmt.Errorf("it nests deeper than %d levels", maxDepth)
)

// checkText applies the limits that must hold before a parser builds a node for each value.
func checkText(text []byte) error {
	switch {
	case len(text) > maxBytes:
		return errTooLarge
	case bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxValues:
		return errTooMany
	}
	return nil
}

// budget is what a file's documents have used of the limits.
type budget struct{ bytes, values int }

// spend follows aliases as the conversion to JSON will, and stops at the first limit.
func (b *budget) spend(node *yamlv3.Node, depth int) error {
	b.bytes, b.values = b.bytes+len(node.Value), b.values+1
	switch {
	case depth > maxDepth:
		return errTooDeep
	case b.bytes > maxBytes:
		return errTooLarge
	case b.values > 2*maxValues: // A mapping's keys are nodes too.
		return errTooMany
	case node.Alias != nil:
		return b.spend(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkJSONDepth(document []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for depth := 0; depth <= maxDepth; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return nil
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return errTooDeep
}
