package handover

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

const (
	// dialTimeout is all that a lost node adds to a failover. It allows for one lost packet.
	dialTimeout = 1500 * time.Millisecond
	// silenceLimit is how long a predecessor may say nothing while no master serves.
	silenceLimit = 5 * time.Second
	// restartLimit is how long a predecessor with a log may take to start its container again. The kubelet waits 20 s before a third restart.
	restartLimit = 30 * time.Second
	// transferLimit bounds the writing and the sending of one snapshot.
	transferLimit = 5 * time.Minute
)

var peers = &http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, IdleConnTimeout: 10 * time.Second}}

// errPending is a 202, and errNothing a 204.
var (
	errPending = errors.New("the snapshot is still to come")
	errNothing = errors.New("there is nothing to fetch")
)

// ask calls read on an answer of 200. It gives up on a peer that is silent for so long, at any point.
func ask(ctx context.Context, address, path string, body []byte, silence time.Duration, read func(manifest, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(silence, func() { cancel(fmt.Errorf("%s was silent for %s", address, silence)) })
	defer timer.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := peers.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var m manifest
	var p problem
	switch status := response.StatusCode; {
	case status == http.StatusAccepted:
		return errPending
	case status == http.StatusNoContent:
		return errNothing
	case status == http.StatusOK && read != nil && json.Unmarshal([]byte(response.Header.Get(headerManifest)), &m) == nil:
		body := &watchedReader{Reader: response.Body, progress: func() { timer.Reset(silence) }}
		err := read(m, body)
		return cmp.Or(body.failure, err)
	case status == http.StatusGone && json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(&p) == nil:
		return &p
	}
	return fmt.Errorf("%s answered %s", address, response.Status)
}

type watchedReader struct {
	io.Reader

	progress func()
	// failure is the connection's, which says nothing of what was being sent.
	failure error
}

func (r *watchedReader) Read(buffer []byte) (int, error) {
	defer r.progress()
	n, err := r.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return n, err
}

// received is a valid index, ready to restore.
type received struct {
	manifest

	fenced time.Time
}

// fetch puts the snapshot of the replaced term in dir.
func (k *Keeper) fetch(ctx context.Context, term, replaced election.Term, dir snapshot.Dir) (received, *problem) {
	if replaced.ID == "" {
		return received{}, &problem{reasonNoPredecessor, "the Lease was new, or its last holder ran without KeepCache"}
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	k.Log.Info("Asking the last leader for its snapshot", "address", replaced.Address)
	query := "?" + url.Values{"term": {replaced.ID}, "for": {term.ID}}.Encode()
	var got received
	for heard := time.Now(); ; {
		err := ask(ctx, replaced.Address, pathSnapshot+query, nil, silenceLimit, func(m manifest, archive io.Reader) error {
			got = received{m, time.Now().Add(-m.Age)}
			k.Log.Info("Receiving the snapshot", "keys", m.Keys)
			if err := m.validAfter(replaced, k.settings); err != nil {
				return err
			}
			if loop := crashLoop(m); loop != nil {
				return loop
			}
			return m.unpack(archive, dir)
		})
		_, refused := errors.AsType[*problem](err)
		switch {
		case errors.Is(err, errPending):
			heard = time.Now()
		case err == nil || refused:
			_ = ask(ctx, replaced.Address, pathTaken+query, nil, dialTimeout, nil) // Untold, it gives up by itself.
			return got, explain(err, "", "")
		case ctx.Err() != nil || time.Since(heard) >= patience(replaced, err):
			return got, explain(err, reasonPredecessorLost, "the last leader could not be asked for its snapshot")
		default:
			k.Log.Warn("Asking for the snapshot again", "err", err)
			time.Sleep(announcePeriod)
		}
	}
}

// patience is how long to keep asking a predecessor that cannot be reached. No master serves meanwhile.
func patience(replaced election.Term, failure error) time.Duration {
	dial, ok := errors.AsType[*net.OpError](failure)
	switch {
	case replaced.Offered:
		return snapshotOfferTimeout
	case replaced.Logged && errors.Is(failure, syscall.ECONNREFUSED):
		return restartLimit
	case ok && dial.Op == "dial":
		return 0
	}
	// It took the connection, so it lives, though it could not say on the Lease that it has a snapshot.
	return silenceLimit
}
