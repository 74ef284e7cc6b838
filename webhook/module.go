package webhook

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/certs"
)

// Module runs the admission server and keeps its certificates. It needs a Config.
var Module = fx.Module("webhook", fx.Provide(newServer), fx.Invoke(func(*Server) {}))

type params struct {
	fx.In

	Config     Config
	Render     base.Config
	Caches     *informers.Caches
	Kube       kubernetes.Interface
	Client     clientset.Interface
	Clock      clock.Clock
	Log        *slog.Logger
	Registerer prometheus.Registerer
	Lifecycle  fx.Lifecycle
	Shutdowner fx.Shutdowner
}

func newServer(p params) (*Server, error) {
	if p.Config.Address == "" {
		return &Server{}, nil
	}
	log := p.Log.With("module", "webhook")
	manager := certs.NewManager(p.Config.certs(), p.Kube, p.Clock, log)
	if err := p.Registerer.Register(manager); err != nil {
		return nil, err
	}
	handler, err := newHandler(&admitter{config: p.Render, caches: p.Caches, client: p.Client, kube: p.Kube}, p.Registerer, log)
	if err != nil {
		return nil, err
	}
	server := &Server{certs: manager, http: newHTTPServer(p.Config.Address, handler, manager.GetCertificate, log)}
	informers.Background(p.Lifecycle, manager.Run)
	server.attach(p.Lifecycle, func(err error) {
		log.Error("The admission server stopped", "error", err)
		if err := p.Shutdowner.Shutdown(fx.ExitCode(1)); err != nil {
			log.Error("Could not shut down", "error", err)
		}
	})
	return server, nil
}
