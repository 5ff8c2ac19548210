package catalog

import "cmp"

// A queue is deleted in two steps. The broker closes its backlog, which checks any conditions and cancels its consumers, and
// then the deletion is committed. A node deletes one queue in one request at a time.

// DeleteQueue deletes a queue, if there is one, and its bindings. First it calls closeQueue, perhaps more than once; if that
// fails, the queue stays and the error is returned.
func (a *Access) DeleteQueue(name string, closeQueue func(*Queue) error) error {
	q, err := a.queueToDelete(withoutLineBreaks(name))
	if q == nil {
		return err
	}
	applied, failure := a.catalog.deleteQueue(q, &a.who, func(q *Queue) bool {
		err = closeQueue(q)
		return err == nil
	})
	return cmp.Or(a.countCommit(applied, failure), err)
}

// queueToDelete returns nil if there is no such queue, or nil and an error if the client may not delete it.
func (a *Access) queueToDelete(name string) (*Queue, error) {
	if err := a.check(configure, a.vhost.queueNamed(name)); err != nil {
		return nil, err
	}
	q := a.findQueue(name)
	err := a.checkOwner(q)
	if q != nil && err == nil {
		a.catalog.read(func() { err = checkNotPartition(q) })
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

// DeleteQueueIf deletes q for the broker itself, as when an auto-delete queue loses its last consumer. Unless q is gone
// already it calls closeQueue, perhaps more than once, to decide.
func (c *Catalog) DeleteQueueIf(q *Queue, closeQueue func(*Queue) bool) error {
	_, err := c.deleteQueue(q, nil, closeQueue)
	return err
}

// ClosedWith is for the closeQueue function of a deletion, to say how many messages the queue had.
func (q *Queue) ClosedWith(messages int) { q.closedWith = messages }

func (c *Catalog) deleteQueue(q *Queue, by *Principal, closeQueue func(*Queue) bool) (applied []change, err error) {
	defer c.beginDeletion(q)()
	defer func() { q.closing.Store(!c.Has(q)) }()
	return c.concurrently(func() (*plan, error) {
		p := plan{by: by}
		c.read(func() {
			if v := c.state.vhosts[q.Vhost]; v != nil && v.queues[q.Name] == q {
				p.deleteQueue(q)
			}
		})
		if p.empty() {
			return &p, nil
		}
		if err := c.committer.AwaitCatalog(); err != nil { // or it would cancel consumers for a deletion that must fail
			return nil, err
		}
		q.closing.Store(true)
		q.leavesRemnant = false
		if !closeQueue(q) {
			return new(plan), nil
		}
		p.messages = map[*Queue]int{q: q.closedWith}
		if q.leavesRemnant {
			p.leaveRemnant(q)
		}
		return &p, nil
	})
}

// beginDeletion waits until no other request on this node is deleting the queue, and keeps them waiting until end is called.
func (c *Catalog) beginDeletion(q *Queue) (end func()) {
	over := make(chan struct{})
	for {
		other, busy := c.deletions.LoadOrStore(q, over)
		if !busy {
			return func() {
				c.deletions.Delete(q)
				close(over)
			}
		}
		<-other.(chan struct{})
	}
}

func (c *Catalog) awaitDeletion(q *Queue) {
	if over, busy := c.deletions.Load(q); busy {
		<-over.(chan struct{})
	}
}
