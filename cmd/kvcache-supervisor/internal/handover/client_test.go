package handover

import (
	"archive/tar"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// offering returns a Keeper whose term has ended with an archive of one file.
func offering(t *testing.T) (*Keeper, election.Term) {
	dir, term := t.TempDir(), election.Term{ID: "last"}
	k := New(Config{Log: slog.New(slog.DiscardHandler)})
	o := newOffer(term, settings{}, dir)
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	content := bytes.Repeat([]byte("index"), 1<<16)
	_ = files.WriteHeader(&tar.Header{Name: "metadata", Mode: 0o600, Size: int64(len(content))})
	_, _ = files.Write(content)
	if err := errors.Join(files.Close(), os.WriteFile(o.archive(), archive.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	o.manifest = manifest{Term: term, Keys: 7}
	digest := o.manifest.newDigest()
	digest.Write(archive.Bytes())
	o.manifest.Digest = hex.EncodeToString(digest.Sum(nil))
	o.settle(nil)
	k.offer.Store(o)
	return k, term
}

// cutShort drops the connection after the first piece of an answer.
type cutShort struct{ http.ResponseWriter }

func (w cutShort) Write(piece []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(piece)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

func TestASuccessorAsksAgainAndNobodyElseGetsItsSnapshot(t *testing.T) {
	for _, offered := range []bool{true, false} {
		last, term := offering(t)
		next, dir := New(last.Config), snapshot.Dir(t.TempDir())
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch requests.Add(1) {
			case 1:
				panic(http.ErrAbortHandler)
			case 2:
				w = cutShort{w}
			case 3:
				rival := httptest.NewRecorder()
				if last.routes().ServeHTTP(rival, httptest.NewRequest(http.MethodPost, pathSnapshot+"?term=last&for=rival", nil)); rival.Code != http.StatusGone {
					t.Errorf("a rival got %d", rival.Code)
				}
			}
			last.routes().ServeHTTP(w, r)
		}))
		defer server.Close()
		term.Address, term.Offered = server.Listener.Addr().String(), offered
		if got, lost := next.fetch(t.Context(), election.Term{ID: "next"}, term, dir); lost != nil || got.Keys != 7 || !closed(last.offer.Load().gone) {
			t.Errorf("got %+v, %v", got, lost)
		}
		if _, lost := next.fetch(t.Context(), election.Term{ID: "next"}, term, dir); lost == nil {
			t.Error("the snapshot was given out again after it had been taken")
		}
	}
}

func TestOnlyAnOfferOrALogIsWorthWaitingForAPredecessorThatTakesNoConnection(t *testing.T) {
	refused := fmt.Errorf("asking: %w", &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	if crashed, offered := patience(election.Term{}, refused), patience(election.Term{Offered: true}, refused); crashed != 0 || offered != snapshotOfferTimeout {
		t.Errorf("it waits %s after a crash, and %s for an offer", crashed, offered)
	}
	lost := fmt.Errorf("asking: %w", &net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH})
	if restarting, gone := patience(election.Term{Logged: true}, refused), patience(election.Term{Logged: true}, lost); restarting != restartLimit || gone != 0 {
		t.Errorf("for a log it waits %s on a container, and %s on a lost node", restarting, gone)
	}
}
