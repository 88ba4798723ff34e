package serving

import (
	"time"

	"github.com/rouse-dev/rouse/internal/option"
)

// Limits are the settings that Knative does not have.
type Limits struct {
	CrashWindow        time.Duration // how long exits must go on before they are a verdict
	WaitingPerRevision int
	Waiting            int
	WaitingBytes       int64
	Starting           int // for each revision
	LogBytesRevision   int64
	LogBytes           int64
}

func (l *Limits) options() option.Table {
	return option.Table{
		{Key: "crash-window", Set: option.Duration(&l.CrashWindow, 0, time.Hour)},
		{Key: "max-waiting-per-revision", Set: option.Int(&l.WaitingPerRevision, 1, option.Unbounded)},
		{Key: "max-waiting", Set: option.Int(&l.Waiting, 1, option.Unbounded)},
		{Key: "max-waiting-bytes", Set: option.Bytes(&l.WaitingBytes, 1<<20)},
		{Key: "max-starting-per-revision", Set: option.Int(&l.Starting, 1, option.Unbounded)},
		{Key: "max-log-bytes-per-revision", Set: option.Bytes(&l.LogBytesRevision, 64<<10)},
		{Key: "max-log-bytes", Set: option.Bytes(&l.LogBytes, 64<<10)},
	}
}
