package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/fx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kvcache-operator/kvcache-operator/controllers"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var electionModule = fx.Module("election",
	fx.Provide(newElection),
	fx.Invoke(func(lifecycle fx.Lifecycle, e *election) { informers.Background(lifecycle, e.run) }),
)

// election runs the Duties on one replica at a time.
type election struct {
	// lock is nil when the election is turned off.
	lock     resourcelock.Interface
	caches   *informers.Caches
	duties   *controllers.Duties
	shutdown fx.Shutdowner
	elected  prometheus.Gauge
	log      *slog.Logger
}

func newElection(
	options *Options, config *rest.Config, caches *informers.Caches, duties *controllers.Duties,
	shutdown fx.Shutdowner, registry prometheus.Registerer, log *slog.Logger,
) (*election, error) {
	e := &election{caches: caches, duties: duties, shutdown: shutdown, log: log}
	e.elected = promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "kvcache_operator_elected", Help: "1 on the replica that runs the handlers.",
	})
	if !options.LeaderElect {
		return e, nil
	}
	// The Lease has a client of its own, so that busy handlers cannot delay a renewal.
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2
	client, err := coordination.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the Lease client: %w", err)
	}
	host, _ := os.Hostname()
	e.lock = &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.Render.OperatorNamespace, Name: base.OperatorName},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}
	return e, nil
}

func (e *election) run(ctx context.Context) {
	if !e.caches.WaitSynced(ctx) {
		return
	}
	if e.lock == nil {
		e.work(ctx)
		return
	}
	// The campaign outlives ctx, so that the Lease stays renewed until the handlers' last write.
	campaign, endCampaign := context.WithCancel(context.WithoutCancel(ctx))
	won, ended := make(chan context.Context, 1), make(chan struct{})
	go func() {
		defer close(ended)
		leaderelection.RunOrDie(campaign, leaderelection.LeaderElectionConfig{
			Lock: e.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) { won <- term },
				OnStoppedLeading: func() {},
			},
		})
	}()
	select {
	case <-ctx.Done():
	case term := <-won:
		e.lead(ctx, term)
	}
	endCampaign()
	<-ended
	e.releaseLease(context.WithoutCancel(ctx))
}

// lead works until the application stops or the Lease is lost. Queues cannot start twice, so a
// replica that loses the Lease exits.
func (e *election) lead(ctx, term context.Context) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(term, stop)()
	e.work(working)
	if ctx.Err() == nil {
		e.log.Error("lost the operator's Lease")
		_ = e.shutdown.Shutdown(fx.ExitCode(1))
	}
}

func (e *election) work(ctx context.Context) {
	e.log.Info("running the handlers")
	e.elected.Set(1)
	defer e.elected.Set(0)
	e.duties.Run(ctx)
}

// releaseLease spares the next replica the wait for the Lease to expire.
func (e *election) releaseLease(ctx context.Context) {
	record, _, err := e.lock.Get(ctx)
	if err != nil || record.HolderIdentity != e.lock.Identity() {
		return
	}
	record.HolderIdentity = ""
	if err := e.lock.Update(ctx, *record); err != nil {
		e.log.Warn("could not release the operator's Lease; it will expire", "error", err)
	}
}
