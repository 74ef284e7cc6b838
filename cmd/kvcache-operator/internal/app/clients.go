package app

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

var clientsModule = fx.Module("clients", fx.Provide(
	newRESTConfig,
	func(config *rest.Config) (kubernetes.Interface, error) { return kubernetes.NewForConfig(config) },
	func(config *rest.Config) (clientset.Interface, error) { return clientset.NewForConfig(config) },
	newRecorder,
))

// newRESTConfig never falls back to a kubeconfig that it was not given: an operator started by
// accident must not take over whichever cluster its user last looked at.
func newRESTConfig(options *Options, registry prometheus.Registerer) (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	if options.Kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", options.Kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (outside one, pass --kubeconfig): %w", err)
	}
	config.QPS, config.Burst = options.QPS, options.Burst
	config.UserAgent = base.OperatorName + "/" + version.Version

	requests := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kvcache_operator_api_requests_total", Help: "Requests that the API server answered.",
	}, []string{"method", "code"})
	durations := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "kvcache_operator_api_request_duration_seconds", Help: "Time until the API server began to answer.",
	}, []string{"method"})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.InstrumentRoundTripperCounter(requests, promhttp.InstrumentRoundTripperDuration(durations, next))
	})
	return config, nil
}

// eventLimits gives each reason its own allowance. By default all of an object's Events share 25, which
// one rollout uses up.
var eventLimits = record.CorrelatorOptions{
	BurstSize: 100, QPS: 1.0 / 10,
	SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
}

func newRecorder(lifecycle fx.Lifecycle, kube kubernetes.Interface) (record.EventRecorder, error) {
	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(kinds); err != nil {
		return nil, fmt.Errorf("registering the kinds: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(eventLimits))
	lifecycle.Append(fx.StartStopHook(
		func() {
			broadcaster.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: kube.CoreV1().Events("")})
		},
		broadcaster.Shutdown,
	))
	return broadcaster.NewRecorder(kinds, corev1.EventSource{Component: base.OperatorName}), nil
}
