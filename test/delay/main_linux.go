// Delay runs a command in a network in which each packet to 10.77.0.2 takes a given time, and then arrives at 10.77.0.1, as
// if from 10.77.0.2. So nodes that listen on the one address, and name the other to each other, are that far apart. It needs a
// network namespace of its own, and root there, but unlike netem no more of the kernel than a TUN device.
//
//	unshare --net delay 1ms COMMAND...
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

const (
	device  = "delay0"
	largest = 65535
	setUp   = "ip link set lo up && ip address add 10.77.0.1/24 dev " + device + " && ip link set " + device + " mtu 65535 txqueuelen 10000 up"
)

type packet struct {
	bytes []byte
	due   time.Time
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: delay TIME COMMAND...")
	}
	delay, err := time.ParseDuration(os.Args[1])
	check(err)
	tun := openDevice()
	check(run("sh", "-c", setUp))

	underWay, spare := make(chan packet, 4096), make(chan []byte, 4096)
	go take(tun, delay, underWay, spare)
	go giveBack(tun, underWay, spare)
	check(run(os.Args[2], os.Args[3:]...))
}

func check(err error) {
	if err != nil {
		log.Fatal("delay: ", err)
	}
}

func run(name string, arguments ...string) error {
	command := exec.Command(name, arguments...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}

func openDevice() (descriptor int) {
	descriptor, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	check(err)
	request, err := unix.NewIfreq(device)
	check(err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	check(unix.IoctlIfreq(descriptor, unix.TUNSETIFF, request))
	return descriptor
}

// take reads packets, and swaps their two addresses, which changes no checksum.
func take(tun int, delay time.Duration, underWay chan<- packet, spare <-chan []byte) {
	for {
		var buffer []byte
		select {
		case buffer = <-spare:
		default:
			buffer = make([]byte, largest)
		}
		n, err := unix.Read(tun, buffer[:largest])
		check(err)
		if version := buffer[0] >> 4; version == 4 {
			source, destination := (*[4]byte)(buffer[12:]), (*[4]byte)(buffer[16:])
			*source, *destination = *destination, *source
			underWay <- packet{buffer[:n], time.Now().Add(delay)}
		}
	}
}

func giveBack(tun int, underWay <-chan packet, spare chan<- []byte) {
	for p := range underWay {
		for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
			// Go's own timers are only good to a millisecond on an idle machine.
			if err := unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil); !errors.Is(err, unix.EINTR) {
				check(err)
			}
		}
		_, err := unix.Write(tun, p.bytes)
		check(err)
		select {
		case spare <- p.bytes:
		default:
		}
	}
}
