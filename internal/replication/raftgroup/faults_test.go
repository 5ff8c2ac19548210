package raftgroup_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These tests speak the scripts' language, with more variations than a script could list.

// wantAgreement has the leader commit one more word, and wants every node to have the same, with all that was ever applied.
func (w *world) wantAgreement(leader string) {
	w.t.Helper()
	events := w.run("propose " + leader + " last\nwait 5s")
	var want []string
	w.locked(func() { want = w.historyOf(1).wordsUpTo(w.nodes[leader].process.machines[1].applied.Index) })
	for name, n := range w.nodes {
		if _, words := n.process.machines[1].capture(); !slices.Equal(words, want) || !slices.Contains(words, "last") {
			w.t.Fatalf("%s has %v, want %v with the last, after:\n%s", name, abridge(words), abridge(want), events)
		}
	}
}

func (w *world) runWithoutFailure(lines string) {
	w.t.Helper()
	if events := w.run(lines); strings.Contains(events, "fails") {
		w.t.Fatalf("%s\n----\n%s", lines, events)
	}
}

func TestAFaultBeforeAnyDiskOperationLosesNothing(t *testing.T) {
	stride := 1
	if testing.Short() {
		stride = 5
	}
	for name, c := range map[string]struct{ before, during string }{
		"checkpoint": {
			"checkpoint n3\npropose n1 m1..m4 size=20KiB every=5ms\nstop n2\ncut n3 n1\npropose n1 m5..m8 size=20KiB every=5ms",
			"checkpoint n3\nheal\nwait 100ms\ncheckpoint n3",
		},
		"snapshot": {
			"propose n1 a\nisolate n3\nwait 3s\npropose n1 file1 m1..m50\nwait 2s",
			"heal\nwait 3s\npropose n1 b",
		},
	} {
		for fault, strike := range map[string]func(*process){
			"power cut":      (*process).cutPowerLocked,
			"full disk":      func(p *process) { p.disk.SetCapacity(0) },
			"no descriptors": func(p *process) { p.noDescriptors = 2 },
		} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				for at, struck := 1, true; struck; at += stride {
					inWorld(t, uint64(at), func(w *world) {
						w.runWithoutFailure("nodes n1 n2 n3 retain=16KiB\nfound n1 n2 n3\n" + c.before)
						p, left := w.nodes["n3"].process, at
						w.locked(func() {
							p.beforeDisk = func(crashfs.Op) {
								left--
								if left == 0 {
									strike(p)
								}
							}
						})
						w.runWithoutFailure(c.during)
						w.locked(func() { struck, p.beforeDisk, p.noDescriptors = left <= 0, nil, 0 })
						w.runWithoutFailure("disk n3 recovers\nwait 3s\ncrash n1 n3\nstart n1 n2 n3\nelect n3")
						w.wantAgreement("n3")
					})
					if !struck && at < 10 {
						t.Fatalf("the scenario has only %d disk operations", at-1)
					}
				}
			})
		}
	}
}

var seeds = flag.Int("seeds", 10, "how many runs TestRandomFaultsLoseNothing makes")

func TestRandomFaultsLoseNothing(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				pick := func(choices ...string) (chosen string) {
					w.locked(func() { chosen = choices[w.rng.IntN(len(choices))] })
					return chosen
				}
				w.runWithoutFailure("nodes n1 n2 n3 retain=128KiB\nfound n1 n2 n3")
				for step := range 100 {
					proposal := fmt.Sprintf("propose LEADER m%d..m%d size=%s every=1ms", 10*step, 10*step+4, pick("1", "10KiB"))
					command := pick(proposal, proposal, proposal, "wait 300ms", "wait 2s", "heal", "heal", "isolate NODE", "cut NODE OTHER",
						"checkpoint NODE", "checkpoint NODE", "crash NODE\nstart NODE", "crash NODE\nstart NODE", "transfer LEADER NODE",
						"disk NODE recovers\ndisk NODE stalls", "disk NODE fills", "disk NODE recovers", "disk n1 recovers\ndisk n2 recovers\ndisk n3 recovers",
						"headroom NODE memory=16KiB")
					leader := pick("n1", "n2", "n3")
					for _, n := range w.running() {
						if n.process.host.Statuses()[0].Leading {
							leader = n.name
						}
					}
					command = strings.NewReplacer("LEADER", leader, "NODE", pick("n1", "n2", "n3"), "OTHER", pick("n1", "n2", "n3")).Replace(command)
					if name, crashes := strings.CutPrefix(strings.Split(command, "\n")[0], "crash "); crashes {
						w.nodes[name].disk.SetCapacity(1 << 40) // a node refuses to start on a full disk
					}
					t.Log(command)
					w.runWithoutFailure(command)
				}
				w.runWithoutFailure("heal\ndisk n1 recovers\ndisk n2 recovers\ndisk n3 recovers\ncrash n1 n2 n3\nstart n1 n2 n3\nelect n1")
				w.wantAgreement("n1")
			})
		})
	}
}
