package console

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	// reportEvery spaces the reports of a transfer's progress, each of which stays in the page.
	reportEvery = 500 * time.Millisecond
	// maxJobsOfUser may be under way at once. Of all that have ended, the last maxJobs are remembered.
	maxJobsOfUser = 8
	maxJobs       = 256
)

// A job is a transfer that has been confirmed. It runs apart from any request, so its page can be left and loaded again.
type job struct {
	transfer
	title, place string
	target       string // in the API
	back         string

	id, user string
	stop     context.CancelFunc
	ended    chan struct{}
	latest   atomic.Pointer[jobReport]
}

type jobReport struct {
	apitypes.Transfer
	Stopped bool
}

func (r *jobReport) Shares() []cell { return sharesOf(r.Transfer) }

type jobs struct {
	mu     sync.Mutex
	all    []*job // the oldest first
	closed bool
}

func (j *job) running() bool { return !j.latest.Load().Done }

func (js *jobs) add(j *job) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	var own int
	for _, other := range js.all {
		if other.user == j.user && other.running() {
			own++
		}
	}
	switch {
	case js.closed:
		return &problem{http.StatusServiceUnavailable, "The node is stopping, so nothing was changed."}
	case own >= maxJobsOfUser:
		return &problem{http.StatusTooManyRequests, "You have " + english.Plural(own, "transfer", "") + " under way. Wait for one to end, or stop it."}
	}
	if i := slices.IndexFunc(js.all, func(other *job) bool { return !other.running() }); i >= 0 && len(js.all) >= maxJobs {
		js.all = slices.Delete(js.all, i, i+1)
	}
	js.all = append(js.all, j)
	return nil
}

func (js *jobs) of(user string) []*job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(js.all), func(j *job) bool { return j.user != user })
}

func (js *jobs) close() (wait func()) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.closed = true
	for _, j := range js.all {
		j.stop()
	}
	return func() {
		for _, j := range js.all { // which no longer change
			<-j.ended
		}
	}
}

func (v *visit) startJob(j *job, chosen apitypes.Selection) (id string, _ error) {
	ctx, stop := context.WithCancel(context.Background())
	j.id, j.user, j.stop, j.ended = rand.Text(), v.session.user, stop, make(chan struct{})
	j.latest.Store(new(jobReport))
	if err := v.console.jobs.add(j); err != nil {
		stop()
		return "", err
	}
	go j.run(&visit{api: v.api, r: v.r.WithContext(ctx)}, chosen)
	return j.id, nil
}

// run leaves a last report that is Done, whatever happens.
func (j *job) run(v *visit, chosen apitypes.Selection) {
	defer close(j.ended)
	defer j.stop()
	var stream reply
	var last jobReport
	stream.flushed = func() {
		for reports := json.NewDecoder(&stream); ; {
			var next apitypes.Transfer
			if reports.Decode(&next) != nil {
				return
			}
			last.Transfer = next
			if !next.Done {
				j.latest.Store(&jobReport{Transfer: next})
			}
		}
	}
	err := v.send(http.MethodPost, address(j.target, "progress", "true"), chosen, &stream)
	stream.Flush()
	last.Stopped = v.r.Context().Err() != nil && (last.Error != "" || !last.Done)
	switch {
	case last.Stopped && (last.Error == "" || last.Error == context.Canceled.Error()):
		last.Error = ""
	case err != nil:
		last.Error = err.Error()
	}
	last.Done = true
	j.latest.Store(&last)
}

type progressPage struct {
	Done, Back, Stop string
	// Reports come while the page is being sent.
	Reports iter.Seq[*jobReport]
}

// showProgress follows a job until it ends. A post stops it.
func showProgress(v *visit) *view {
	own := v.console.jobs.of(v.session.user)
	i := slices.IndexFunc(own, func(j *job) bool { return j.id == v.query.Get("job") })
	if i < 0 {
		return v.fail(&problem{http.StatusNotFound, "This transfer is not known here. A node remembers only its latest, and none from before it started."})
	}
	j := own[i]
	if v.posted() {
		j.stop()
		return v.redirect(v.here())
	}
	v.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the reports back
	return &view{
		template: "progress", streamed: true, Kind: "In " + j.place, Title: j.title, Lead: j.Meaning,
		Body: progressPage{Done: j.Done, Back: j.back, Stop: v.here(), Reports: v.follow(j)},
	}
}

func (v *visit) follow(j *job) iter.Seq[*jobReport] {
	return func(yield func(*jobReport) bool) {
		for {
			report := j.latest.Load()
			if !yield(report) || report.Done || http.NewResponseController(v.w).Flush() != nil {
				return
			}
			select {
			case <-j.ended:
			case <-time.After(reportEvery):
			case <-v.r.Context().Done():
				return
			}
		}
	}
}

// runningJobs links to the user's transfers that are under way.
func (v *visit) runningJobs() (links []link) {
	for _, j := range v.console.jobs.of(v.session.user) {
		if report := j.latest.Load(); !report.Done {
			links = append(links, link{Label: "Under way in " + j.place + ": " + english.Plural(report.Count, "message", "") + " " + j.Done + " so far.", Address: address("progress", "job", j.id)})
		}
	}
	return links
}
