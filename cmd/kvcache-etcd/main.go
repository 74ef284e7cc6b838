// Command kvcache-etcd is the private etcd in which a supervised master keeps its operation log.
// It is a program of its own, so that neither the operator nor the supervisor carries it.
package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
)

const usage = `usage: kvcache-etcd DIR ADDRESS

Serves the data in DIR at ADDRESS until it is killed. Only kvcache-supervisor has a use for it.`

func main() {
	err := errors.New(usage)
	if args := os.Args[1:]; len(args) == 2 {
		err = serve(context.Background(), args[0], args[1])
	}
	fmt.Fprintln(os.Stderr, "kvcache-etcd:", err)
	os.Exit(1)
}

func serve(ctx context.Context, dir, address string) error {
	etcd, err := embed.StartEtcd(config(dir, address))
	if err != nil {
		return err
	}
	<-etcd.Server.ReadyNotify()
	select {
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("etcd has stopped")
	}
}

func config(dir, address string) *embed.Config {
	c := embed.NewConfig()
	c.Dir, c.LogLevel = dir, "error"
	c.ListenClientUrls, c.ListenPeerUrls = []url.URL{{Scheme: "http", Host: address}}, nil
	c.AdvertiseClientUrls = c.ListenClientUrls
	c.EnableGRPCGateway = false
	// A lone member has only itself to wait for.
	c.TickMs, c.ElectionMs = 10, 50
	// The data outlives a process, and is thrown away after a reboot.
	c.UnsafeNoFsync = true
	c.QuotaBackendBytes = math.MaxInt64
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, "10s"
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles, c.MaxSnapFiles = 200, 10, 1, 1
	return c
}
