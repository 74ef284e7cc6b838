package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
)

type haState string

const (
	standby   haState = "standby"
	candidate haState = "candidate"
	warmingUp haState = "leader_warmup"
	serving   haState = "serving"

	jsonType = "application/json; charset=utf-8"
)

// view is the leader as a replica knows it.
type view struct {
	address string
	version int
}

// admin answers the routes that tell of the election, and passes the others to the real master.
type admin struct {
	mu     sync.Mutex
	state  haState
	leader *view
	master http.Handler
}

func newAdmin() *admin { return &admin{state: standby} }

func (a *admin) listen(port string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	go func() { log.Fatal(http.Serve(listener, a)) }()
	return nil
}

func (a *admin) setLeader(leader *view) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.leader = leader
}

func (a *admin) setState(state haState) { a.enter(state, nil) }

func (a *admin) serveFrom(address string) {
	a.enter(serving, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address}))
}

func (a *admin) enter(state haState, master http.Handler) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state, a.master = state, master
	log.Printf("stand-in: %s", state)
}

func (a *admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	state, leader, master := a.state, a.leader, a.master
	a.mu.Unlock()

	role := "standby"
	if state == warmingUp || state == serving {
		role = "leader"
	}
	switch path := r.URL.Path; {
	case path == "/health":
		w.Header().Set("Content-Type", jsonType)
		fmt.Fprintf(w, `{"status":"ok","role":%q,"ha_state":%q,"service_ready":%t,%s}`, role, state, state == serving, leader.fields())
	case path == "/leader":
		w.Header().Set("Content-Type", jsonType)
		fmt.Fprintf(w, `{"present":%t,%s}`, leader != nil, leader.fields())
	case path == "/role":
		fmt.Fprint(w, role)
	case path == "/ha_status":
		fmt.Fprint(w, state)
	case master != nil:
		master.ServeHTTP(w, r)
	case path == "/metrics":
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	default:
		w.Header().Set("Content-Type", jsonType)
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"success":false,"error_code":-1011,"error_message":"service plane is not active"}`)
	}
}

func (v *view) fields() string {
	if v == nil {
		return `"leader_address":null,"view_version":null`
	}
	return fmt.Sprintf(`"leader_address":%q,"view_version":%d`, v.address, v.version)
}
