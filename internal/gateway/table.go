package gateway

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/pool"
)

// Kinds of Owner.
const (
	RouteKind         = "Route"
	DomainMappingKind = "DomainMapping"
)

// Owner is the object that an Entry comes from.
type Owner struct {
	Kind string
	types.NamespacedName
}

// Entry is what one object asks of the gateway. Every name in it is in the owner's namespace.
type Entry struct {
	UID   types.UID
	Hosts []Host
	// Traffic names a revision in each target.
	Traffic []v1.TrafficTarget
	// Provisional traffic only holds requests until a first revision is ready.
	Provisional bool
	// Alias, in place of Traffic, names the Route whose traffic to follow.
	Alias string
	// TagHeader lets a request pick a tag with a header.
	TagHeader bool
}

// Host is one name at which an entry answers.
type Host struct {
	Name    string
	Tag     string
	Private bool
	// Certificate is the Secret to serve HTTPS with, if there is one.
	Certificate types.NamespacedName
	// RedirectTo is the origin to which plain HTTP is sent, if it is.
	RedirectTo string
	// Yields puts the claim behind those that do not. It is how a replica follows the leader's order.
	Yields bool
}

// site is what a request finds under a host. It never changes once it is in the table.
type site struct {
	Host
	owner Owner
	split *split
	alias Owner
}

// split is an entry's traffic, with its pools.
type split struct {
	targets   []target
	tagHeader bool
}

type target struct {
	tag     string
	percent int
	pool    *pool.Pool
}

// pick returns the pool of a tag or, for no tag, one drawn by percent. It may be nil.
func (s *split) pick(tag string) *pool.Pool {
	draw := rand.IntN(100)
	for i := range s.targets {
		t := &s.targets[i]
		if draw -= t.percent; tag == "" && draw < 0 || tag != "" && tag == t.tag {
			return t.pool
		}
	}
	return nil
}

// Table maps hosts to pools. Requests read it without a lock.
//
// A host belongs to the first owner that claims it, for as long as that one does. The claims
// of others wait in line, so no change to any object can take a host that is in use.
type Table struct {
	fleet    *pool.Fleet
	promoted func(Owner)

	sites  sync.Map // host name to *site
	splits sync.Map // Owner to *split

	mu      sync.Mutex
	entries map[Owner]Entry
	claims  map[string][]*site
}

// NewTable returns an empty table. It calls promoted when an owner gets a host that it was waiting for.
func NewTable(fleet *pool.Fleet, promoted func(Owner)) *Table {
	return &Table{fleet: fleet, promoted: promoted, entries: map[Owner]Entry{}, claims: map[string][]*site{}}
}

// Entry returns an owner's entry, which is zero if it has none.
func (t *Table) Entry(owner Owner) Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[owner]
}

// Has reports whether Set would change nothing.
func (t *Table) Has(owner Owner, e Entry) bool { return reflect.DeepEqual(t.Entry(owner), e) }

// Serves reports whether an entry that has come from another replica is served here, at all of its hosts.
func (t *Table) Serves(owner Owner, e Entry) bool {
	denied, _ := t.Denied(owner)
	return len(denied) == 0 && equality.Semantic.DeepEqual(t.Entry(owner), e)
}

// Set replaces an owner's entry; the zero Entry removes it. The gateway serves it when Set returns.
func (t *Table) Set(owner Owner, e Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.fleet.Reroute()()
	next := &split{tagHeader: e.TagHeader}
	for _, to := range e.Traffic {
		revision := types.NamespacedName{Namespace: owner.Namespace, Name: to.RevisionName}
		next.targets = append(next.targets, target{tag: to.Tag, percent: to.Share(), pool: t.fleet.Route(revision)})
	}
	previous, hadSplit := t.splits.Swap(owner, next)
	for _, host := range e.Hosts {
		s := &site{Host: host, owner: owner, split: next}
		if e.Alias != "" {
			s.alias = Owner{RouteKind, types.NamespacedName{Namespace: owner.Namespace, Name: e.Alias}}
		}
		t.claim(host.Name, owner, s)
	}
	for _, old := range t.entries[owner].Hosts {
		if !slices.ContainsFunc(e.Hosts, func(h Host) bool { return h.Name == old.Name }) {
			t.claim(old.Name, owner, nil)
		}
	}
	if t.entries[owner] = e; e.UID == "" {
		delete(t.entries, owner)
		t.splits.Delete(owner)
	}
	// Only now are the old pools let go: a request that they send away finds the new ones.
	if hadSplit {
		for _, old := range previous.(*split).targets {
			old.pool.Unroute()
		}
	}
}

// claim replaces an owner's claim to a host, keeping its place in line. A nil site withdraws it.
func (t *Table) claim(host string, owner Owner, s *site) {
	line := t.claims[host]
	switch place := slices.IndexFunc(line, func(c *site) bool { return c.owner == owner }); {
	case s != nil && place < 0:
		line = append(line, s)
	case s != nil:
		line[place] = s
	case place >= 0:
		if line = slices.Delete(line, place, place+1); place == 0 && len(line) > 0 {
			defer t.promoted(line[0].owner)
		}
	}
	if len(line) == 0 {
		delete(t.claims, host)
		t.sites.Delete(host)
		return
	}
	if i := slices.IndexFunc(line, func(c *site) bool { return !c.Yields }); i > 0 {
		first := line[i]
		line = slices.Insert(slices.Delete(line, i, i+1), 0, first)
	}
	t.claims[host] = line
	t.sites.Store(host, line[0])
}

// Denied returns the hosts that owner claims and another holds, and the holder of the first.
func (t *Table) Denied(owner Owner) (hosts []string, first Owner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, host := range t.entries[owner].Hosts {
		if holder := t.claims[host.Name][0].owner; holder != owner {
			hosts, first = append(hosts, host.Name), cmp.Or(first, holder)
		}
	}
	return hosts, first
}

// PrivateHosts lists the cluster-local hosts, in order.
func (t *Table) PrivateHosts() (hosts []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for host, line := range t.claims {
		if line[0].Private {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

func (t *Table) site(host string) *site {
	if found, ok := t.sites.Load(host); ok {
		return found.(*site)
	}
	return nil
}

// find returns the site for a Host header, or nil. The listener alone decides whether it may be private.
func (t *Table) find(host string, private bool) *site {
	if i := strings.LastIndexByte(host, ':'); i >= 0 {
		host = host[:i]
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if private {
		// The short forms come first, so that a DomainMapping cannot pose as one.
		for _, suffix := range []string{".svc.cluster.local", ".cluster.local"} {
			if s := t.site(host + suffix); s != nil {
				return s
			}
		}
	}
	if s := t.site(host); s != nil && (private || !s.Private) {
		return s
	}
	return nil
}

// splitOf returns the traffic behind a site, or nil.
func (t *Table) splitOf(s *site) *split {
	if s.alias.Kind == "" {
		return s.split
	}
	if found, ok := t.splits.Load(s.alias); ok {
		return found.(*split)
	}
	return nil
}
