package app

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/renderflags"
	"github.com/kvcache-operator/kvcache-operator/controllers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook"
)

// Options are the operator's flags.
type Options struct {
	Kubeconfig  string
	QPS         float32
	Burst       int
	HTTPAddress string
	Pprof       bool
	LeaderElect bool
	LogLevel    slog.Level
	LogFormat   string

	Render   base.Config
	Handlers controllers.Config
	Webhook  webhook.Config
}

// DefaultOptions returns the flags' defaults.
func DefaultOptions() *Options {
	return &Options{
		QPS: 500, Burst: 1000, HTTPAddress: ":8080", LeaderElect: true, LogFormat: "json",
		Render:   base.DefaultConfig(),
		Handlers: controllers.DefaultConfig(),
		Webhook: webhook.Config{
			Address: ":9443", Service: "kvcache-operator-webhook", Secret: "kvcache-operator-webhook-ca", Configuration: "kvcache-operator",
		},
	}
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "kubeconfig file for running outside a cluster")
	flags.Float32Var(&o.QPS, "kube-api-qps", o.QPS, "sustained API requests per second")
	flags.IntVar(&o.Burst, "kube-api-burst", o.Burst, "API requests allowed in a burst")
	flags.StringVar(&o.HTTPAddress, "http-address", o.HTTPAddress, "address of /healthz, /readyz and /metrics")
	flags.BoolVar(&o.Pprof, "pprof", o.Pprof, "serve /debug/pprof on the HTTP address")
	flags.BoolVar(&o.LeaderElect, "leader-elect", o.LeaderElect, "run the handlers only while holding the operator's Lease")
	flags.TextVar(&o.LogLevel, "log-level", o.LogLevel, "debug, info, warn or error")
	flags.StringVar(&o.LogFormat, "log-format", o.LogFormat, "json or text")
	flags.IntVar(&o.Handlers.Queue.Workers, "workers", o.Handlers.Queue.Workers, "backends that each handler works on at once")

	flags.StringVar(&o.Render.OperatorNamespace, "namespace", o.Render.OperatorNamespace, "namespace of the operator's Pods, Lease and certificate Secret")
	flags.DurationVar(&o.Handlers.Ledger.UnexplainedFor, "unexplained-tenant-timeout", o.Handlers.Ledger.UnexplainedFor, "how long a tenant whose Binding vanished keeps its keys")
	renderflags.Add(flags, &o.Render)

	flags.StringVar(&o.Webhook.Address, "webhook-address", o.Webhook.Address, "address of the admission server; empty turns it off")
	flags.StringVar(&o.Webhook.Service, "webhook-service", o.Webhook.Service, "Service through which the API server calls the admission server")
	flags.StringSliceVar(&o.Webhook.Hosts, "webhook-hosts", o.Webhook.Hosts, "more names or IP addresses for the admission certificate")
	flags.StringVar(&o.Webhook.Secret, "webhook-secret", o.Webhook.Secret, "Secret that holds the certificate authority")
	flags.StringVar(&o.Webhook.Configuration, "webhook-configuration", o.Webhook.Configuration, "name of the mutating and of the validating webhook configuration")
}

func (o *Options) validate() error {
	faults := []error{renderflags.Validate(o.Render)}
	if o.LogFormat != "json" && o.LogFormat != "text" {
		faults = append(faults, fmt.Errorf("--log-format is %q; use json or text", o.LogFormat))
	}
	if o.Handlers.Queue.Workers < 1 {
		faults = append(faults, fmt.Errorf("--workers is %d; use 1 or more", o.Handlers.Queue.Workers))
	}
	if o.Handlers.Ledger.UnexplainedFor <= 0 {
		faults = append(faults, errors.New("--unexplained-tenant-timeout must be above zero"))
	}
	if o.QPS <= 0 || o.Burst < 1 {
		faults = append(faults, errors.New("--kube-api-qps and --kube-api-burst must be above zero"))
	}
	if problems := validation.IsDNS1123Label(o.Render.OperatorNamespace); len(problems) > 0 {
		faults = append(faults, fmt.Errorf("--namespace is %q: %s", o.Render.OperatorNamespace, strings.Join(problems, "; ")))
	}
	return errors.Join(faults...)
}
