package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/upstream"
)

// Peers are the other replicas of Rouse.
type Peers interface {
	// Owner returns the way to the one that is to run a family of revisions, or nil if none is.
	Owner(family types.UID) *upstream.Upstream
	// Deputy returns one that should route all requests, because this one's table may be old; else nil.
	Deputy() *upstream.Upstream
}

const (
	// relayHeader's first value is a note from one replica to another. Any more are the client's own.
	relayHeader = "Rouse-Relay"
	// declinedValue is its value in the answer of a replica that does not run the revision, or no longer routes to it.
	declinedValue = "declined"
	// relaySlack lets the owner, who knows more, be the one to tell of a timeout.
	relaySlack = 2 * time.Second
	// longestPause is between two tries at finding a revision's owner.
	longestPause = 50 * time.Millisecond
)

// note is what a replica that passes a request on says about it.
type note struct {
	// revision is where it was routed to. If it has no name, the receiver routes it.
	revision types.NamespacedName
	private  bool // it came to a private listener
	age      time.Duration
	// held says that the body is sent only once it is asked for, so that a declined request has lost nothing.
	held bool
	// expects says that the client itself asked for that.
	expects bool
}

const noteFormat = "%s %t %d %t %t"

func (n *note) String() string {
	return fmt.Sprintf(noteFormat, n.revision, n.private, n.age, n.held, n.expects)
}

// takeNote leaves the header as the client sent it.
func takeNote(header http.Header) (*note, error) {
	n, revision, values := &note{}, "", header[relayHeader]
	if header[relayHeader] = values[1:]; len(values) == 1 {
		delete(header, relayHeader)
	}
	_, err := fmt.Sscanf(values[0], noteFormat, &revision, &n.private, &n.age, &n.held, &n.expects)
	n.revision.Namespace, n.revision.Name, _ = strings.Cut(revision, "/")
	if n.held && !n.expects {
		delete(header, "Expect")
	}
	return n, err
}

// PeerServer returns a server for a listener that only replicas can connect to.
// What is not a request passed on goes to control.
func (g *Gateway) PeerServer(control http.Handler) *http.Server {
	server := g.httpServer(false)
	server.MaxHeaderBytes += 16 << 10 // for what the first replica has added
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Header[relayHeader]) == 0 {
			control.ServeHTTP(w, r)
			return
		}
		n, err := takeNote(r.Header)
		if err != nil {
			http.Error(w, "rouse: another replica's note cannot be read", http.StatusBadGateway)
			return
		}
		g.serve(&exchange{w: w, r: r, peer: replica, private: n.private, received: n, arrived: time.Now().Add(-n.age), delayed: true})
	})
	return server
}

// replica is the peer of a request that was passed on, whose forwarding headers are complete.
var replica = &peer{trusted: true}

// pinned reports whether another replica has routed the request.
func (x *exchange) pinned() bool { return x.received != nil && x.received.revision.Name != "" }

func (x *exchange) decline() {
	x.w.Header()[relayHeader], x.declined = []string{declinedValue}, true
	x.writePlain(http.StatusMisdirectedRequest, "")
}

func (x *exchange) wasDeclined(response *http.Response) bool {
	return x.relaying.Load() && response.Header.Get(relayHeader) == declinedValue
}

// invite asks the replica that passed the request on for its body.
func (x *exchange) invite() {
	if x.received != nil && x.received.held && !x.expectsContinue() {
		x.w.WriteHeader(http.StatusContinue)
	}
}

// relay passes the request to another replica. It reports whether it must be routed again.
func (x *exchange) relay(to *upstream.Upstream, revision types.NamespacedName) (again bool) {
	x.sending = &note{revision: revision, private: x.private, age: time.Since(x.arrived), held: x.streamed, expects: x.expectsContinue()}
	x.relaying.Store(true)
	x.visit.PassedOn = true
	if again = x.forward(slot{up: to}); again {
		x.visit.PassedOn = false
	}
	x.relaying.Store(false)
	// Only a try that reached an instance counts.
	x.sending, x.tries = nil, x.deliveries
	return again
}

// pass gives the request to its revision's owner, or holds it for a moment. It reports whether it must be routed again.
func (g *Gateway) pass(x *exchange, p *pool.Pool, elsewhere pool.Elsewhere) (again bool) {
	if owner := g.Peers.Owner(elsewhere.Family); owner != nil && !x.relay(owner, p.Revision()) {
		return false
	}
	x.delayed, x.pause = true, min(2*x.pause+time.Millisecond, longestPause)
	err := p.Park(x.r.Context(), x.size(), x.pause)
	if err == nil && time.Since(x.arrived) >= x.terms.Timeout {
		err = pool.ErrTimeout
	}
	if err != nil {
		x.refuse(err)
	}
	return err == nil
}

// Terms for a request that a deputy routes. The deputy applies the real ones.
var (
	deputyH1 = &pool.Terms{Timeout: 24 * time.Hour}
	deputyH2 = &pool.Terms{Timeout: 24 * time.Hour, H2C: true}
)

// deputize reports whether a deputy has dealt with the request.
func (g *Gateway) deputize(x *exchange) bool {
	if g.Peers == nil || x.received != nil {
		return false
	}
	deputy, terms := g.Peers.Deputy(), deputyH1
	if x.r.ProtoMajor == 2 {
		terms = deputyH2
	}
	return deputy != nil && (!x.begin(terms) || !x.relay(deputy, types.NamespacedName{}))
}
