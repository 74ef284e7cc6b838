// Command kvcache-etcd is the private etcd in which a supervised master keeps its operation log.
// It is a program of its own, so that neither the operator nor the supervisor carries it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/grpc"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
)

const usage = "usage: kvcache-etcd DIR ADDRESS; it serves until it is killed, and only kvcache-supervisor has a use for it"

func main() {
	err := errors.New(usage)
	if args := os.Args[1:]; len(args) == 2 {
		err = serve(context.Background(), args[0], args[1])
	}
	fmt.Fprintln(os.Stderr, logstore.Program+":", err)
	os.Exit(1)
}

type server struct {
	*embed.Etcd

	// ready is closed once the last master's leases are gone.
	ready chan struct{}
}

func serve(ctx context.Context, dir, address string) (err error) {
	// Two files of this size always exist, and travel with each hand-over.
	wal.SegmentSizeBytes = 2 << 20
	s, c := &server{ready: make(chan struct{})}, config(dir, address)
	c.UserHandlers = map[string]http.Handler{logstore.Path: http.HandlerFunc(s.serveSize)}
	c.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.intercept)}
	if s.Etcd, err = embed.StartEtcd(c); err != nil {
		return err
	}
	<-s.Server.ReadyNotify()
	leases, err := s.Server.LeaseLeases(ctx, new(etcdserverpb.LeaseLeasesRequest))
	for _, lease := range leases.GetLeases() {
		_, failure := s.Server.LeaseRevoke(ctx, &etcdserverpb.LeaseRevokeRequest{ID: lease.GetID()})
		err = errors.Join(err, failure)
	}
	if err != nil {
		return fmt.Errorf("revoking the last master's leases: %w", err)
	}
	close(s.ready)
	select {
	case err := <-s.Err():
		return err
	case <-s.Server.StopNotify():
		return errors.New("etcd has stopped")
	}
}

func config(dir, address string) *embed.Config {
	c := embed.NewConfig()
	c.Dir, c.LogLevel = dir, "panic"
	c.ListenClientUrls, c.ListenPeerUrls = []url.URL{{Scheme: "http", Host: address}}, nil
	c.AdvertiseClientUrls, c.EnableGRPCGateway = c.ListenClientUrls, false
	// A lone member has only itself to wait for.
	c.TickMs, c.ElectionMs = 20, 100
	// The data has to outlive a process, and is thrown away after a reboot.
	c.UnsafeNoFsync = true
	// A full etcd would stop the master's eviction. The supervisor prunes the log instead.
	c.QuotaBackendBytes = -1
	// This is more than the master sends.
	c.MaxRequestBytes = 4 << 20
	c.BackendFreelistType = "map"
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, "5s"
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles, c.MaxSnapFiles = 100, 10, 1, 1
	return c
}

// intercept makes the master's lease last. The supervisor decides who leads, and a master that is promoted
// for a second time forgets its segments.
func (s *server) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	const century = 100 * 365 * 24 * 60 * 60
	<-s.ready
	if grant, ok := request.(*etcdserverpb.LeaseGrantRequest); ok && grant.GetTTL() == logstore.LeaderLeaseSeconds {
		grant.TTL = century
	}
	return next(ctx, request)
}

func (s *server) serveSize(w http.ResponseWriter, _ *http.Request) {
	<-s.ready
	_ = json.NewEncoder(w).Encode(logstore.Size{Bytes: s.Server.Backend().SizeInUse(), Revision: s.Server.KV().Rev()})
}
