package oplog

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

var (
	mounting = functions(`MountSegment ReMountSegment`)
	// harmless calls hand out no memory. One that a later Mooncake adds counts as a write.
	harmless = functions(`
		ServiceReady Ping GetFsdir GetStorageConfig BatchQueryIp QuerySegmentStatus QuerySegmentStatusById FetchTasks QueryTask MarkTaskToComplete
		MountSegment ReMountSegment UnmountSegment GracefulUnmountSegment MountLocalDiskSegment UnmountLocalDiskSegment
		ExistKey BatchExistKey ProbeKey BatchProbeKey GetReplicaList BatchGetReplicaList GetReplicaListByRegex
		PutEnd PutRevoke BatchPutEnd BatchPutRevoke UpsertEnd UpsertRevoke BatchUpsertEnd BatchUpsertRevoke CopyEnd CopyRevoke MoveEnd MoveRevoke
		Remove BatchRemove RemoveByRegex RemoveAll PollRemoveAll BatchReplicaClear
		OffloadObjectHeartbeat NotifyOffloadSuccess ReportSsdCapacity EvictDiskReplica EvictDiskReplicaIfCurrent BatchEvictDiskReplica
		PromotionObjectHeartbeat NotifyPromotionSuccess NotifyPromotionFailure`)
)

// gate carries clients' calls to the master, which has no way of its own to serve reads and refuse writes.
type gate struct {
	master string
	// mounted has a signal whenever a member has offered memory.
	mounted chan struct{}
	close   func()

	// Writes are refused before writesAt, and for good once it is draining.
	writesAt time.Time
	draining atomic.Bool
}

func openGate(listener net.Listener, master string, writesAt time.Time) *gate {
	ctx, cancel := context.WithCancel(context.Background())
	var carriers sync.WaitGroup
	g := &gate{master: master, mounted: make(chan struct{}, 1), writesAt: writesAt, close: func() {
		cancel()
		_ = listener.Close()
		carriers.Wait()
	}}
	carriers.Go(func() {
		for ctx.Err() == nil {
			if client, err := listener.Accept(); err == nil {
				carriers.Go(func() { g.carry(ctx, client) })
			} else if ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond) // Descriptors have run out.
			}
		}
	})
	return g
}

func (g *gate) carry(ctx context.Context, client net.Conn) {
	defer client.Close()
	master, err := new(net.Dialer).DialContext(ctx, "tcp", g.master)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), master.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	answers := &outlet{to: bufio.NewWriter(struct{ io.Writer }{client})}
	go func() {
		for from := bufio.NewReader(master); passReply(from, answers) == nil; {
		}
		hangUp()
	}()
	// Behind plain interfaces the sockets are not spliced, which would hold a pipe for each connection.
	for from, calls := bufio.NewReader(client), (&outlet{to: bufio.NewWriter(struct{ io.Writer }{master})}); g.passCall(from, calls, answers) == nil; {
	}
}

// outlet writes whole messages, one at a time.
type outlet struct {
	sync.Mutex

	to *bufio.Writer
}

func send[Header callHeader | replyHeader](o *outlet, header Header, body io.Reader, size int64) error {
	o.Lock()
	defer o.Unlock()
	_ = binary.Write(o.to, binary.LittleEndian, header) // Flush repeats the error.
	if _, err := io.CopyN(o.to, body, size); err != nil {
		return err
	}
	return o.to.Flush()
}

func passReply(from io.Reader, answers *outlet) error {
	var header replyHeader
	if err := binary.Read(from, binary.LittleEndian, &header); err != nil {
		return err
	}
	return send(answers, header, from, int64(header.Body)+int64(header.Attached))
}

func (g *gate) passCall(from io.Reader, calls, answers *outlet) error {
	var header callHeader
	if err := binary.Read(from, binary.LittleEndian, &header); err != nil {
		return err
	}
	size := int64(header.Body) + int64(header.Attached)
	if why := g.refusal(header.Function); why != "" {
		if _, err := io.CopyN(io.Discard, from, size); err != nil {
			return err
		}
		reply, body := refuse(header, why)
		return send(answers, reply, bytes.NewReader(body), int64(len(body)))
	}
	if mounting[header.Function] {
		select {
		case g.mounted <- struct{}{}:
		default:
		}
	}
	return send(calls, header, from, size)
}

// refusal returns the words for the client's log, or "" if the call may pass.
func (g *gate) refusal(function uint32) string {
	switch {
	case harmless[function]:
	case g.draining.Load():
		return "the leader is handing over, and takes no more writes"
	case time.Now().Before(g.writesAt):
		return "the leader takes no writes until " + g.writesAt.UTC().Format(time.RFC3339) + ", while it outwaits its predecessor's"
	}
	return ""
}
