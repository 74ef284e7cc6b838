// Package oplog runs a master that writes each change of its index to a private etcd, as Mooncake can from 0.3.14.
//
// All of the state is in one directory. Once its processes are dead, however they died, another master can start from it.
package oplog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

// Config says what to run, and on which log.
type Config struct {
	// Command has the addresses at which Serve listens. The master itself gets scratch ports.
	Command master.Command
	// Dir is empty, or has what an earlier Store left.
	Dir string
	Log *slog.Logger
}

// Store is a master with its etcd.
type Store struct {
	Config

	// Master ends too if the etcd fails. Kill it only through the Store.
	Master *master.Process
	// Keys counts those that the master began with.
	Keys int64

	etcd        *master.Process
	etcdAddress string
	inner       master.Command
	// restored is the allocation that the log accounted for.
	restored string
	segments segments

	gate  *gate
	admin *http.Server
	// stop ends the tasks, which run while the Store serves.
	stop  context.CancelFunc
	tasks sync.WaitGroup
	// files is held while the pruner changes the directory, or a copy reads it.
	files       sync.Mutex
	pruningFail atomic.Pointer[error]
}

// Supported reports whether a master with these flags keeps a log that can be trusted. That of 0.3.13, which
// still has the snapshot, gives other keys' bytes.
func Supported(flags []string) bool {
	return slices.Contains(flags, "enable_oplog_snapshot") && !slices.Contains(flags, "enable_snapshot")
}

// Start returns once the master has its index and its members' memory back. No client can find it until Serve.
func Start(ctx context.Context, config Config) (*Store, error) {
	s := &Store{Config: config, stop: func() {}}
	err := s.startEtcd(ctx)
	if err == nil {
		err = s.startMaster(ctx)
	}
	if err == nil {
		err = s.resume(ctx)
	}
	if err != nil {
		_ = s.Kill()
		return nil, err
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Store) startEtcd(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if s.etcdAddress, err = master.ScratchAddress(ctx); err != nil {
		return err
	}
	if s.etcd, err = master.Start([]string{filepath.Join(filepath.Dir(self), logstore.Program), s.path("etcd"), s.etcdAddress}); err != nil {
		return err
	}
	return awaitAnswer(ctx, logstore.Program, s.etcd, s.etcdAddress, logstore.Path)
}

func (s *Store) startMaster(ctx context.Context) (err error) {
	if err := errors.Join(os.MkdirAll(s.path("snapshots"), 0o700), s.keepPolicy()); err != nil {
		return err
	}
	if s.inner, s.Master, err = s.run(ctx); err != nil {
		return err
	}
	return awaitAnswer(ctx, "the master", s.Master, s.inner.AdminAddress, "/get_all_segments")
}

const policyFlag = "tenant_quota_connector_uri"

// keepPolicy gives a new log its own quota file, which the master keeps up to date. A mounted one can be
// a minute old, and this master would evict at once what exceeds an older quota.
func (s *Store) keepPolicy() error {
	source := s.Command.Flag(policyFlag, "")
	if _, err := os.Stat(s.path("policy")); source == "" || err == nil {
		return nil
	}
	policy, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return master.ReplaceFile(s.path("policy"), policy)
}

// run starts a master on the log. The first one leads, and any other follows it.
func (s *Store) run(ctx context.Context, flags ...string) (master.Command, *master.Process, error) {
	command, err := s.Command.OnScratchPorts(ctx)
	if err != nil {
		return command, nil, err
	}
	if s.Command.Flag(policyFlag, "") != "" {
		flags = append(flags, "-"+policyFlag+"="+s.path("policy"))
	}
	process, err := master.Start(slices.Concat(command.Argv, []string{
		"-enable_ha=true", "-ha_backend_type=etcd", "-ha_backend_connstring=" + s.etcdAddress,
		"-ha_leader_lease_ttl_sec=" + strconv.Itoa(logstore.LeaderLeaseSeconds),
		"-enable_oplog=true", "-enable_oplog_snapshot=true", "-snapshot_object_store_type=local",
		// A put that finds this queue full succeeds, and is never logged. Mooncake's 1,024 is less than one long prompt.
		// The master sends the queue in one request of at most 2 MiB, which this leaves room for names of 400 bytes.
		"-oplog_batch_max_entries=3072",
		// With a log, an eviction writes nothing to disk.
		"-offload_on_evict=false",
	}, flags), "MOONCAKE_SNAPSHOT_LOCAL_PATH="+s.path("snapshots"))
	return command, process, err
}

func (s *Store) resume(ctx context.Context) error {
	restored, err := s.metrics(ctx)
	if err != nil {
		return err
	}
	s.Keys, s.restored = restored.keys(), restored.allocation()
	return s.remount(ctx, restored.segmentBytes())
}

// Serve opens the command's ports. Until writesAt, the master hands out no memory.
func (s *Store) Serve(ctx context.Context, writesAt time.Time) error {
	rpc, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Command.RPCAddress)
	if err != nil {
		return fmt.Errorf("opening the RPC port: %w", err)
	}
	s.gate = openGate(rpc, s.inner.RPCAddress, writesAt)
	admin, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Command.AdminAddress)
	if err != nil {
		return fmt.Errorf("opening the admin port: %w", err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.inner.AdminAddress})
	proxy.Transport = direct.Transport
	// To a caller, a master that does not answer must look like one.
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	s.admin = &http.Server{Handler: proxy, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	s.tasks.Go(func() { _ = s.admin.Serve(admin) })

	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.tasks.Go(func() { s.followSegments(ctx) })
	s.tasks.Go(func() { s.prune(ctx) })
	s.tasks.Go(func() { s.watch(ctx) })
	return nil
}

// Copy calls read while the directory holds still. The copy is stale at once, so no master may ever serve from it.
func (s *Store) Copy(read func() error) error {
	s.files.Lock()
	defer s.files.Unlock()
	s.segments.Lock()
	defer s.segments.Unlock()
	return s.etcd.WhileStopped(read)
}

// Kill returns once every process is dead and the ports are free, and tells how the master ended. Call it once.
func (s *Store) Kill() (exit *master.ExitError) {
	if s.Master != nil {
		s.Master.Abort()
	}
	s.stop()
	if s.gate != nil {
		s.gate.close()
	}
	if s.admin != nil {
		_ = s.admin.Close()
	}
	s.tasks.Wait()
	if s.Master != nil {
		exit = s.Master.Kill()
	}
	if s.etcd != nil {
		_ = s.etcd.Kill()
	}
	return exit
}
