// Package leasetest is an in-memory API server for one Lease, for tests that steer each client's
// connection to it.
package leasetest

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

// Server keeps one Lease, with the API server's compare-and-swap. The zero value has none.
type Server struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	// OnWrite, if set, sees each Lease that a client stores, before the client is answered.
	OnWrite func(*coordinationv1.Lease)
}

// Put stores a Lease with the given holder, whatever was there.
func (s *Server) Put(holder string, transitions int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseTransitions: &transitions, LeaseDurationSeconds: ptr.To[int32](10),
	}}
	lease.Namespace, lease.Name = "store", "leader"
	s.store(lease)
}

// Delete removes the Lease.
func (s *Server) Delete() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = nil
}

// Holder returns the holder and the count of transitions, or zero values without a Lease.
func (s *Server) Holder() (string, int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil {
		return "", 0
	}
	return ptr.Deref(s.lease.Spec.HolderIdentity, ""), ptr.Deref(s.lease.Spec.LeaseTransitions, 0)
}

// Lease returns a copy of what is stored, or nil.
func (s *Server) Lease() *coordinationv1.Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lease.DeepCopy()
}

// Recreate stores a Lease as a new object, as a restore from a backup does.
func (s *Server) Recreate(lease *coordinationv1.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = nil
	s.store(lease.DeepCopy())
}

// Annotate sets an annotation, as the operator would.
func (s *Server) Annotate(key, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lease := s.lease.DeepCopy()
	lease.Annotations[key] = value
	s.store(lease)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if refusal := s.handle(r); refusal != nil {
		status := refusal.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
		return
	}
	_ = json.NewEncoder(w).Encode(s.lease)
}

func (s *Server) handle(r *http.Request) *apierrors.StatusError {
	leases := coordinationv1.Resource("leases")
	switch {
	case r.Method == http.MethodPost && s.lease != nil:
		return apierrors.NewAlreadyExists(leases, s.lease.Name)
	case r.Method != http.MethodPost && s.lease == nil:
		return apierrors.NewNotFound(leases, "leader")
	case r.Method == http.MethodGet:
		return nil
	}
	sent := new(coordinationv1.Lease)
	body, err := io.ReadAll(r.Body)
	if err == nil {
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, sent)
	}
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if r.Method == http.MethodPut && sent.ResourceVersion != s.lease.ResourceVersion {
		return apierrors.NewConflict(leases, sent.Name, nil)
	}
	s.store(sent)
	if s.OnWrite != nil {
		s.OnWrite(sent)
	}
	return nil
}

func (s *Server) store(lease *coordinationv1.Lease) {
	s.version++
	if lease.UID = types.UID("uid-" + strconv.Itoa(s.version)); s.lease != nil {
		lease.UID = s.lease.UID
	}
	lease.APIVersion, lease.Kind = "coordination.k8s.io/v1", "Lease"
	lease.ResourceVersion = strconv.Itoa(s.version)
	s.lease = lease
}
