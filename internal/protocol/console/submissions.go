package console

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"
)

// sentName, in a form's address, names the submission that it shows.
const sentName = "sent"

// Past any of these limits, the oldest submission is forgotten.
const (
	maxSubmissionsOfSession = 32
	maxSubmissions          = 4096
	maxSubmittedBytes       = 64 << 20
	submissionLife          = time.Hour
)

// A submission is a form that was posted. Posting the same again from the same page finds the same submission.
type submission struct {
	id      string
	session *session
	expires time.Time
	// acting is held while a post is acted on, so that its repeat waits for the outcome.
	acting sync.Mutex

	// submissions.mu guards these.
	outcome
	bytes int
}

// An outcome has the next page if the form has been carried out, and otherwise the values.
type outcome struct {
	next, notice string

	values  url.Values
	refusal error
	warning string
}

type submissions struct {
	mu  sync.Mutex
	all []*submission // the oldest first
}

func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%.12x", hash.Sum(nil))
}

// once runs a page's function for a post, unless that very post has been carried out already. Each page that is sent has a new
// nonce in its form, so only a double click or a resent request is the same.
func (v *visit) once(show func(*visit) *view) *view {
	all := &v.console.submissions
	v.submission = all.enter(v.session, digest(v.session.id, v.here(), v.r.PostForm.Encode()))
	v.submission.acting.Lock()
	defer v.submission.acting.Unlock()
	if earlier := all.find(v.session, v.submission.id); earlier.next != "" {
		v.session.notice.Store(&earlier.notice)
		return v.redirect(earlier.next)
	}
	return show(v)
}

func (s *submissions) enter(by *session, id string) *submission {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.findLocked(by, id); known != nil {
		return known
	}
	fresh := &submission{id: id, session: by, expires: time.Now().Add(submissionLife)}
	s.all = append(s.all, fresh)
	s.trimLocked(by)
	return fresh
}

// find returns the zero outcome for a submission that is unknown, or another session's.
func (s *submissions) find(by *session, id string) outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.findLocked(by, id); known != nil && time.Now().Before(known.expires) {
		return known.outcome
	}
	return outcome{}
}

func (s *submissions) findLocked(by *session, id string) *submission {
	if i := slices.IndexFunc(s.all, func(other *submission) bool { return other.id == id && other.session == by }); i >= 0 {
		return s.all[i]
	}
	return nil
}

// keep records a form that is to be shown again.
func (s *submissions) keep(sent *submission, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent.outcome, sent.bytes, sent.expires = result, 0, time.Now().Add(submissionLife)
	for name, values := range result.values {
		for _, value := range values {
			sent.bytes += len(name) + len(value)
		}
	}
	s.trimLocked(sent.session)
}

// finish records that a form has been carried out, in its submission and in the one that previewed it.
func (s *submissions) finish(result outcome, sent *submission, previewed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, done := range []*submission{sent, s.findLocked(sent.session, previewed)} {
		if done != nil {
			done.outcome, done.bytes = result, 0
		}
	}
}

// trimLocked forgets the submissions that are past a limit, but always keeps the newest.
func (s *submissions) trimLocked(latest *session) {
	var kept []*submission
	var bytes, own int
	now := time.Now()
	for _, sub := range slices.Backward(s.all) {
		if sub.session == latest {
			own++
		}
		tooMany := len(kept) == maxSubmissions || sub.session == latest && own > maxSubmissionsOfSession
		tooLarge := kept != nil && bytes+sub.bytes > maxSubmittedBytes
		if !tooMany && !tooLarge && now.Before(sub.expires) {
			kept, bytes = append(kept, sub), bytes+sub.bytes
		}
	}
	slices.Reverse(kept)
	s.all = kept
}
