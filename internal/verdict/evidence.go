package verdict

import (
	"fmt"
	"strings"
	"time"
)

// exitsToFail is how many exits in a row it takes to say that a program does not start.
const exitsToFail = 3

const beforeReady = " before it was ready"

// Evidence is what has gone wrong with a revision's starts since one last succeeded.
type Evidence struct {
	// Obstacle is the latest thing that held up a start.
	Obstacle string
	// Certain is the reason why no start can succeed, if the runtime is sure of one.
	Certain string

	Exits               int
	FirstExit, LastExit time.Time
	ExitCode            int
	LastFailure         string // how the last exit came about
	Log                 string // the last lines before the last exit
}

// Obstructed adds trouble that may pass.
func (e Evidence) Obstructed(obstacle string) Evidence {
	e.Obstacle, e.Certain = obstacle, ""
	return e
}

// Exited adds an instance that ended before it was ready. cause says why it was stopped, if it was.
func (e Evidence) Exited(now time.Time, code int, cause, log string) Evidence {
	if e.Exits == 0 {
		e.FirstExit = now
	}
	e.Exits, e.LastExit, e.ExitCode, e.Log = e.Exits+1, now, code, log
	e.LastFailure = fmt.Sprintf("the program exited with code %d%s", code, beforeReady)
	if cause != "" {
		e.LastFailure = "the program was stopped because " + cause
	}
	return e.Obstructed(e.LastFailure)
}

// Crashed is Exited for a worker that had been ready.
func (e Evidence) Crashed(now time.Time, code int, cause, log string) Evidence {
	e = e.Exited(now, code, cause, log)
	e.LastFailure = strings.TrimSuffix(e.LastFailure, beforeReady)
	return e.Obstructed(e.LastFailure)
}

// Conclusive reports whether the evidence is enough for a verdict.
func (e Evidence) Conclusive(crashWindow time.Duration) bool {
	return e.Certain != "" || e.Exits >= exitsToFail && e.LastExit.Sub(e.FirstExit) >= crashWindow
}

// withLog ends a sentence, and adds the program's last words.
func (e Evidence) withLog(sentence string) string {
	if e.Log == "" {
		return sentence + "."
	}
	return sentence + ". Its last log lines:\n" + e.Log
}
