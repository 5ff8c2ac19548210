package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	amqp "github.com/rabbitmq/amqp091-go"
)

// publishWindow is the most messages that await their confirms.
const publishWindow = 1024

// A publisher sends messages that differ only in their bodies, and stops at the first that fails.
type publisher struct {
	*session
	exchange, key string
	mandatory     bool
	message       amqp.Publishing

	acked, returned, refused int
	unanswered               bool // it stopped while some awaited their confirms
}

// A sent message awaits its confirm, unless it has an error.
type sent struct {
	confirm *amqp.DeferredConfirmation
	line    int
	err     error
}

// publish closes the session. After a failure it still waits for what was sent, to say what became of it.
func (p *publisher) publish(bodies iter.Seq[body]) (err error) {
	blocked := p.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	patience := closeTimeout
	defer func() { _ = p.close(patience) }() // by then the confirms have said all
	if err := p.Confirm(false); err != nil {
		return plainly(err)
	}
	returns := p.NotifyReturn(make(chan amqp.Return, 2*publishWindow))
	sending, stop := context.WithCancel(context.Background())
	defer stop()
	for s := range p.send(sending, bodies) {
		if s.err != nil {
			return cmp.Or(err, atLine(s.line, p.whyClosed(s.err)))
		}
		if alarm := awaitConfirm(s.confirm, blocked); alarm != "" {
			p.unanswered, patience = true, 0 // a blocked connection is not read
			return fmt.Errorf("the node blocks publishers, being %s; what was not confirmed may or may not arrive", alarm)
		}
		switch {
		case s.confirm.Acked():
			p.acked++
		case p.IsClosed():
			p.unanswered = true
			return cmp.Or(err, p.whyClosed(amqp.ErrClosed))
		default:
			p.refused++
			err = cmp.Or(err, atLine(s.line, errors.New("the message was refused: a queue that it goes to is full, though any other has taken it")))
		}
		for ; len(returns) > 0; p.returned++ { // a return comes before its confirm
			<-returns
			err = cmp.Or(err, p.unroutable())
		}
		if err != nil {
			stop()
		}
	}
	return err
}

// awaitConfirm gives the reason for an alarm, if one comes first.
func awaitConfirm(confirm *amqp.DeferredConfirmation, blocked <-chan amqp.Blocking) (alarm string) {
	for {
		select {
		case <-confirm.Done():
			return ""
		case state, open := <-blocked:
			if !open {
				blocked = nil
			} else if state.Active {
				return state.Reason
			}
		}
	}
}

// send publishes in the background until ctx ends. Reading has a goroutine of its own, since nothing
// can interrupt a read of standard input.
func (p *publisher) send(ctx context.Context, bodies iter.Seq[body]) <-chan sent {
	read, awaited := make(chan body), make(chan sent, publishWindow)
	go func() {
		defer close(read)
		for b := range bodies {
			select {
			case read <- b:
			case <-ctx.Done():
				return
			}
		}
	}()
	go func() {
		defer close(awaited)
		for ctx.Err() == nil {
			select {
			case b, more := <-read:
				if !more {
					return
				}
				s, message := sent{line: b.line, err: b.err}, p.message
				message.Body = b.data
				if s.err == nil {
					s.confirm, s.err = p.PublishWithDeferredConfirm(p.exchange, p.key, p.mandatory, false, message)
				}
				awaited <- s
				if s.err != nil {
					return
				}
			case <-ctx.Done():
			}
		}
	}()
	return awaited
}

func (p *publisher) unroutable() error {
	if p.exchange == "" {
		return fmt.Errorf("the message is unroutable: there is no queue %q", p.key)
	}
	return fmt.Errorf("the message is unroutable: no binding of exchange %q leads it to a queue, with the key %q", p.exchange, p.key)
}

func atLine(line int, err error) error {
	if line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func (p *publisher) tally() string {
	text := fmt.Sprintf("%d confirmed, %d unroutable, %d refused", max(p.acked-p.returned, 0), p.returned, p.refused)
	if p.unanswered {
		text += ", and others unanswered"
	}
	return text
}
