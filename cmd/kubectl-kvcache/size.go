package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/sizing"
)

type sizeOptions struct {
	genericiooptions.IOStreams
	trace, model, bytesPerToken, output string
	blockSize                           int64
	memory                              []string
}

func newSizeCommand(streams genericiooptions.IOStreams) *cobra.Command {
	o := &sizeOptions{IOStreams: streams}
	command := &cobra.Command{
		Use:     "size --trace FILE (--model CONFIG | --bytes-per-token SIZE)",
		Short:   "Show the hit rate that each quota would give a trace of requests; needs no cluster",
		Example: "  kubectl kvcache size --trace chat.jsonl --model config.json\n  kubectl kvcache size --trace - --bytes-per-token 320Ki --memory 500Gi,1Ti -o json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return o.run() },
	}
	flags := command.Flags()
	flags.StringVar(&o.trace, "trace", "", "requests in Mooncake's format, or - for stdin")
	flags.StringVar(&o.model, "model", "", "the model's Hugging Face config.json")
	flags.StringVar(&o.bytesPerToken, "bytes-per-token", "", "the size of one token's cache, such as 320Ki")
	flags.Int64Var(&o.blockSize, "block-size", 512, "tokens for each of the trace's hash_ids")
	flags.StringSliceVar(&o.memory, "memory", nil, "the quotas to try, such as 500Gi,1Ti; by default powers of two")
	flags.StringVarP(&o.output, "output", "o", "", "json, in place of the table")
	cobra.CheckErr(command.MarkFlagRequired("trace"))
	command.MarkFlagsOneRequired("model", "bytes-per-token")
	command.MarkFlagsMutuallyExclusive("model", "bytes-per-token")
	return command
}

func (o *sizeOptions) run() error {
	if err := checkJSONOutput(o.output); err != nil {
		return err
	}
	perToken, err := o.tokenBytes()
	if err != nil {
		return err
	}
	if o.blockSize < 1 || o.blockSize > sizing.MaxBlockBytes/perToken {
		return fmt.Errorf("--block-size is %d tokens of %d bytes; a block must have at least one token, and at most %d GiB", o.blockSize, perToken, sizing.MaxBlockBytes>>30)
	}
	sizes := make([]int64, len(o.memory))
	for i, text := range o.memory {
		if sizes[i], err = parseSize("--memory", text); err != nil {
			return err
		}
	}
	trace, err := readFile(o.In, o.trace, namingFaults(func(file io.Reader) (*sizing.Trace, error) {
		if info, err := os.Stat(o.trace); err == nil && info.Size() > sizing.MaxTraceBytes {
			return nil, sizing.ErrTooLarge
		}
		return sizing.ReadTrace(file)
	}))
	if err != nil {
		return err
	}
	report := sizing.NewReport(trace, o.blockSize, perToken, sizes)
	if o.output == "" {
		_, err = io.WriteString(o.Out, report.Draw())
		return err
	}
	return printJSON(o.Out, report)
}

func (o *sizeOptions) tokenBytes() (int64, error) {
	switch {
	case o.model == "":
		return parseSize("--bytes-per-token", o.bytesPerToken)
	case o.model == "-" && o.trace == "-":
		return 0, errors.New("only one of --trace and --model can be stdin")
	}
	return readFile(o.In, o.model, namingFaults(sizing.BytesPerToken))
}

func parseSize(flag, text string) (int64, error) {
	size, err := resource.ParseQuantity(strings.TrimSpace(text))
	// A lower-case m is a thousandth, and never what was meant.
	if bytes := size.AsApproximateFloat64(); err != nil || bytes < 1 || bytes >= math.MaxInt64 || strings.HasSuffix(text, "m") {
		return 0, fmt.Errorf("%s has %q; give a number of bytes from 1, or a size such as 320Ki or 500Gi", flag, text)
	}
	return size.Value(), nil
}

// namingFaults puts the file's name before any fault of its content.
func namingFaults[T any](read func(io.Reader) (T, error)) func(string, io.Reader) (T, error) {
	return func(name string, file io.Reader) (T, error) {
		value, err := read(file)
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return value, err
	}
}
