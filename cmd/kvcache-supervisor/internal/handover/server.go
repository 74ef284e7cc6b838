package handover

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// What supervisors say to each other. Replicas of two releases meet in a rollout, so this only ever grows.
const (
	// pathSnapshot?term=ID&for=ID answers with that term's snapshot, or with 202 while it is still to come.
	// Only a successor that gives its own term's ID may ask again.
	pathSnapshot = "/v1/snapshot"
	// pathTaken, with the same query, says that it will not.
	pathTaken = "/v1/taken"
	// pathRehearsal?template=HASH answers with a snapshot to try, or with 204 to a replica of the same template.
	pathRehearsal = "/v1/rehearsal"
	// pathStandby takes an announcement.
	pathStandby = "/v1/standby"

	headerManifest = "Kvcache-Manifest"
	// maxMessageBytes bounds every body but a snapshot's.
	maxMessageBytes = 16 << 10
	// pendingHold is how long a request for a snapshot is held before it is answered with 202.
	pendingHold = time.Second
)

// announcement is how a standby tells the leader that it is there.
type announcement struct {
	// Problem is set while its rehearsals fail.
	Problem *problem `json:"problem,omitempty"`
}

var errNoSnapshot = &problem{reasonPredecessorLost, "the last leader has no snapshot, as after a crash or a kill"}

func (k *Keeper) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+pathSnapshot, k.serveSnapshot)
	mux.HandleFunc("POST "+pathTaken, k.serveTaken)
	mux.HandleFunc("POST "+pathRehearsal, k.serveRehearsal)
	mux.HandleFunc("POST "+pathStandby, k.serveStandby)
	return mux
}

func (k *Keeper) serveSnapshot(w http.ResponseWriter, r *http.Request) {
	o := k.offer.Load()
	if o == nil || o.term.ID != r.URL.Query().Get("term") {
		refuse(w, errNoSnapshot)
		return
	}
	select {
	case <-o.settled:
	case <-time.After(pendingHold):
		w.WriteHeader(http.StatusAccepted)
		return
	}
	successor := r.URL.Query().Get("for")
	if !o.claim(cmp.Or(successor, rand.Text())) {
		refuse(w, errNoSnapshot)
		return
	}
	if successor == "" {
		defer o.withdraw()
	}
	if o.problem != nil {
		refuse(w, o.problem)
		return
	}
	k.Log.Info("Sending the snapshot", "to", r.RemoteAddr)
	m := o.manifest
	m.Age = time.Since(o.fenced)
	send(w, m, o.archive())
}

func (k *Keeper) serveTaken(w http.ResponseWriter, r *http.Request) {
	if o, query := k.offer.Load(), r.URL.Query(); o != nil && o.term.ID == query.Get("term") && closed(o.settled) && o.claim(query.Get("for")) {
		o.withdraw()
	}
	w.WriteHeader(http.StatusNoContent)
}

func (k *Keeper) serveRehearsal(w http.ResponseWriter, r *http.Request) {
	current := k.serving.Load()
	switch {
	case r.URL.Query().Get("template") == k.Template, k.unable.Load() != nil:
		w.WriteHeader(http.StatusNoContent)
		return
	case current == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	}
	k.Log.Info("Taking a snapshot for a standby to try", "standby", r.RemoteAddr)
	scratch, err := os.MkdirTemp(k.Dir, "rehearsal")
	defer func() { _ = os.RemoveAll(scratch) }()
	m, archive := manifest{Settings: k.settings}, filepath.Join(scratch, "archive")
	if err == nil {
		err = (*current).rehearsal(&m, archive)
	}
	if err != nil {
		refuse(w, explain(err, reasonSnapshotFailed, "the leader's trial snapshot failed"))
		return
	}
	send(w, m, archive)
}

func (k *Keeper) serveStandby(w http.ResponseWriter, r *http.Request) {
	var a announcement
	if err := json.NewDecoder(io.LimitReader(r.Body, maxMessageBytes)).Decode(&a); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	k.report.heard(a)
	w.WriteHeader(http.StatusNoContent)
}

func refuse(w http.ResponseWriter, p *problem) {
	w.WriteHeader(http.StatusGone)
	_ = json.NewEncoder(w).Encode(p)
	_ = http.NewResponseController(w).Flush()
}

func send(w http.ResponseWriter, m manifest, path string) {
	archive, err := os.Open(path)
	if err != nil {
		refuse(w, explain(err, reasonSnapshotFailed, "the snapshot has gone from the last leader's disk"))
		return
	}
	defer archive.Close()
	encoded, _ := json.Marshal(m) // It holds only text and numbers.
	w.Header().Set(headerManifest, string(encoded))
	_, _ = io.Copy(w, archive)
}
