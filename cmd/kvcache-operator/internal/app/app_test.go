package app

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/fx"
)

func TestEveryModuleFindsItsDependencies(t *testing.T) {
	if err := fx.ValidateApp(modules(DefaultOptions(), slog.New(slog.DiscardHandler))); err != nil {
		t.Fatal(err)
	}
}

func TestABadFlagStopsTheStartAndIsNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for argument, want := range map[string]string{
		"--log-format=xml":                 "--log-format",
		"--workers=0":                      "--workers",
		"--kube-api-qps=0":                 "--kube-api-qps",
		"--namespace=Not_A_Name":           "--namespace",
		"--store-namespace=":               "--store-namespace",
		"--store-namespace=kvcache-system": "the operator's own",
		"--default-store-image=":           "--default-store-image",
		"--kubeconfig=":                    "pass --kubeconfig",
		"--kubeconfig=no-such-file":        "no-such-file",
	} {
		options, flags := DefaultOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
		options.AddFlags(flags)
		if err := flags.Parse([]string{argument}); err != nil {
			t.Fatal(err)
		}
		if err := Run(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want an error with %q", argument, err, want)
		}
	}
}
