package cli

import (
	"io"
	"time"

	"github.com/jedib0t/go-pretty/v6/progress"
)

// A progressBar draws only on a terminal, and only for work that is not done at once.
type progressBar struct {
	out      io.Writer
	tracker  progress.Tracker
	rendered chan struct{} // nil until it is drawn
}

func newProgressBar(out io.Writer, label string) *progressBar {
	return &progressBar{out: out, tracker: progress.Tracker{Message: label}}
}

func (b *progressBar) show(done, total int, last bool) {
	b.tracker.UpdateTotal(int64(total))
	b.tracker.SetValue(int64(done))
	if b.rendered != nil || last || done >= total || !isTerminal(b.out) {
		return
	}
	writer := progress.NewWriter()
	writer.SetOutputWriter(b.out)
	writer.SetAutoStop(true)
	writer.SetUpdateFrequency(100 * time.Millisecond)
	writer.SetTrackerPosition(progress.PositionRight)
	writer.Style().Visibility.ETA = true
	writer.AppendTracker(&b.tracker)
	b.rendered = make(chan struct{})
	go func() {
		defer close(b.rendered)
		writer.Render()
	}()
}

// showBytes is show for bytes, with a total that is only an estimate.
func (b *progressBar) showBytes(done, total int64) {
	if b.rendered == nil {
		b.tracker.Units = progress.UnitsBytes
	}
	if done > 1<<20 {
		b.show(int(done), int(max(total, done+1)), false)
	}
}

func (b *progressBar) relabel(label string) { b.tracker.UpdateMessage(label) }

func (b *progressBar) close(finished bool) {
	if !finished {
		b.tracker.MarkAsErrored()
	}
	b.tracker.MarkAsDone()
	if b.rendered != nil {
		<-b.rendered
	}
}
