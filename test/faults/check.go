// Package faults holds Rouse to its four promises while things go wrong around it.
//
// The instances and the test write to one journal, whose order is that of events. A line is "WHO VERSION EVENT DETAIL".
// An instance is known by a number, and the test is 0. A version is the name of a Service or a worker, a hyphen, and a number.
package faults

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The test's own events. Those of an instance are in package testapp.
const (
	Deploy   = "deploy"   // of a version; the detail is good or bad
	Verdict  = "verdict"  // on a version, from a status or an exit code; True or False
	Sent     = "sent"     // to a name; the request's id
	Answered = "answered" // by a version; the id
	Failed   = "failed"   // for a cause; the id
	Begun    = "begun"    // a fault of a kind
	Mended   = "mended"   // the same
	Wiped    = "wiped"    // no instance is left, though none may have said so
	Asked    = "asked"    // a trigger calls for a worker; one of them must then come to listen
	Stored   = "stored"   // a write was acknowledged; the object's name
	Found    = "found"    // it is there at the end
)

// The kinds of fault.
const (
	KillInstance = "instance"
	KillRouse    = "rouse"
	StopEngine   = "engine"
	StopSource   = "source"
	StopAPI      = "api"
)

// The causes of failure that a fault can excuse.
const (
	Disconnected = "disconnected"
	NoAnswer     = "no-answer"
)

// excuses has, by cause, the faults that kill a request's own instance or replica.
var excuses = map[string][]string{Disconnected: {KillRouse}, NoAnswer: {KillInstance, KillRouse, StopEngine}}

// MaxScale is that of every version.
const MaxScale = 3

type entry struct{ who, version, event, detail string }

// request is one that has not ended.
type request struct {
	// least is the number of the oldest version that may answer it.
	least  int
	faults map[string]bool
}

type checker struct {
	breaches []string

	good, listened, undecided map[string]bool // by version
	serving                   map[string]int  // by name, the newest version that was reported ready
	live                      map[string]string
	requests                  map[string]*request
	delivered, stored         map[string]bool
	faults, unserved          map[string]bool
}

// Check returns each breach of a promise that a journal shows.
func Check(journal string) []string {
	set := func() map[string]bool { return map[string]bool{} }
	c := checker{
		good: set(), listened: set(), undecided: set(), delivered: set(), stored: set(), faults: set(), unserved: set(),
		serving: map[string]int{}, live: map[string]string{}, requests: map[string]*request{},
	}
	for line := range strings.Lines(journal) {
		words := append(strings.Fields(line), "", "", "", "")
		if e := (entry{words[0], words[1], words[2], words[3]}); e.who == "0" {
			c.ofTest(e)
		} else {
			c.ofInstance(e)
		}
	}
	for what, left := range map[string]map[string]bool{"stuck: %s had no verdict": c.undecided, "lost: the object %s": c.stored, "stuck: no %s ran when it was asked for": c.unserved} {
		for _, name := range slices.Sorted(maps.Keys(left)) {
			c.breach(what, name)
		}
	}
	for id := range c.requests {
		c.breach("stuck: the request %s never ended", id)
	}
	return c.breaches
}

func (c *checker) breach(format string, args ...any) {
	c.breaches = append(c.breaches, fmt.Sprintf(format, args...))
}

func parse(version string) (name string, number int) {
	name, digits, _ := strings.Cut(version, "-")
	number, _ = strconv.Atoi(digits) // a bare name has none
	return name, number
}

func (c *checker) ofTest(e entry) {
	name, number := parse(e.version)
	switch e.event {
	case Deploy:
		c.good[e.version], c.undecided[e.version] = e.detail == "good", true
	case Verdict:
		delete(c.undecided, e.version)
		if ready := e.detail == "True"; ready != c.good[e.version] {
			c.breach("false verdict: %s for %s", e.detail, e.version)
		} else if ready && !c.listened[e.version] {
			c.breach("unproven: %s was ready before it had run", e.version)
		} else if ready {
			c.serving[name] = max(c.serving[name], number)
		}
	case Sent:
		c.requests[e.detail] = &request{least: c.serving[name], faults: maps.Clone(c.faults)}
	case Answered:
		if least := c.requests[e.detail].least; number < least {
			c.breach("false verdict: %s answered %s after %s-%d was ready", e.version, e.detail, name, least)
		}
		delete(c.requests, e.detail)
	case Failed:
		if met := c.requests[e.detail].faults; !slices.ContainsFunc(excuses[e.version], func(kind string) bool { return met[kind] }) {
			c.breach("failed: %s, with %s, during %v", e.detail, e.version, slices.Sorted(maps.Keys(met)))
		}
		delete(c.requests, e.detail)
	case Begun:
		c.faults[e.version] = true
		for _, r := range c.requests {
			r.faults[e.version] = true
		}
	case Mended:
		delete(c.faults, e.version)
	case Wiped:
		clear(c.live)
	case Asked:
		if !slices.ContainsFunc(slices.Collect(maps.Values(c.live)), func(version string) bool { return strings.HasPrefix(version, name+"-") }) {
			c.unserved[name] = true
		}
	case Stored:
		c.stored[e.detail] = true
	case Found:
		delete(c.stored, e.detail)
	}
}

func (c *checker) ofInstance(e entry) {
	name, _ := parse(e.version)
	switch handover := c.faults[KillRouse]; e.event {
	case "listen":
		c.listened[e.version], c.live[e.who] = true, e.version
		delete(c.unserved, name)
		if n := len(slices.DeleteFunc(slices.Collect(maps.Values(c.live)), func(v string) bool { return v != e.version })); n > MaxScale && !handover {
			c.breach("limit: %s had %d instances", e.version, n)
		}
	case "overload":
		if !handover {
			c.breach("limit: an instance of %s had %s requests", e.version, e.detail)
		}
	case "term", "exit":
		delete(c.live, e.who)
	case "request":
		if c.delivered[e.detail] {
			c.breach("twice: %s", e.detail)
		} else if strings.HasPrefix(e.detail, "POST") {
			c.delivered[e.detail] = true
		}
	}
}
