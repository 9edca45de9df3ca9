package transport

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxEvents bounds the sockets served in one turn. The kernel rotates its
	// list of ready sockets, so the rest come first in the next.
	maxEvents = 256
	// yieldEvery is how long a busy core may keep other goroutines waiting.
	yieldEvery = 2 * time.Millisecond
	// alarmSlack is how late an alarm may ring, to save setting it again.
	alarmSlack = 50 * time.Microsecond
	// maxSleep keeps an alarm within a 32-bit count of seconds.
	maxSleep = 24 * time.Hour
	// busyTurns is how many turns without sleep make the core count as busy.
	busyTurns = 3
)

// An epoll waits for sockets, a wake-up or a timeout.
//
// It never blocks in a system call, because the thread would keep its
// processor until the runtime noticed, and on a single core the disk's
// goroutine would wait that long. It parks in Go's own poller instead, which
// watches the set through a second epoll instance, the bell. The bell is muted
// while the core is busy; otherwise every packet would wake an idle thread.
type epoll struct {
	fd      int
	bellFD  int
	alarmFD int
	bell    *os.File
	parker  syscall.RawConn
	waker   *os.File // a File, so that a late wake cannot hit a reused descriptor

	events [maxEvents]unix.EpollEvent
	ready  int

	started   time.Time     // the zero of the times below
	alarmAt   time.Duration // when the alarm rings or rang
	lastSleep time.Duration
	awake     int // turns since then
	muted     bool

	// The state of the current wait, kept here so that it allocates nothing.
	step     func(uintptr) bool
	timeout  time.Duration
	yielding bool
	err      error
}

// Events with these in place of a descriptor only end the wait.
const (
	wakeEvent  = -1
	alarmEvent = -2
)

// increment is what is written to an eventfd.
var increment = binary.NativeEndian.AppendUint64(nil, 1)

func (e *epoll) open() error {
	var errs [4]error
	var wakeFD int
	e.fd, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	e.bellFD, errs[1] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	e.alarmFD, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	wakeFD, errs[3] = unix.Eventfd(0, unix.EFD_CLOEXEC)
	err := errors.Join(errs[:]...)
	if err == nil {
		// Being edge-triggered, the waker and the alarm need never be read.
		const edge = unix.EPOLLIN | unix.EPOLLET
		err = errors.Join(
			unix.EpollCtl(e.fd, unix.EPOLL_CTL_ADD, wakeFD, &unix.EpollEvent{Events: edge, Fd: wakeEvent}),
			unix.EpollCtl(e.fd, unix.EPOLL_CTL_ADD, e.alarmFD, &unix.EpollEvent{Events: edge, Fd: alarmEvent}),
			unix.EpollCtl(e.bellFD, unix.EPOLL_CTL_ADD, e.fd, &unix.EpollEvent{Events: unix.EPOLLIN}),
			unix.SetNonblock(e.bellFD, true), // which makes os.NewFile poll it
		)
	}
	e.waker = os.NewFile(uintptr(wakeFD), "waker")
	e.bell = os.NewFile(uintptr(e.bellFD), "bell")
	if err == nil {
		e.parker, err = e.bell.SyscallConn()
	}
	if err != nil {
		e.close()
		return err
	}
	e.started = time.Now()
	e.step = e.tryWait
	return nil
}

func (e *epoll) close() {
	_ = e.waker.Close()
	_ = e.bell.Close()
	_ = unix.Close(e.alarmFD)
	_ = unix.Close(e.fd)
}

func (e *epoll) now() time.Duration { return time.Since(e.started) }

// wake ends the current or the next wait. Any goroutine may call it.
func (e *epoll) wake() { _, _ = e.waker.Write(increment) }

// wait fills events, sleeping for at most timeout if there are none.
func (e *epoll) wait(timeout time.Duration) error {
	e.timeout = timeout
	e.awake++
	e.yielding = e.now()-e.lastSleep > yieldEvery
	if err := e.parker.Read(e.step); err != nil {
		return err
	}
	if e.awake == 0 {
		e.lastSleep = e.now()
	} else if e.awake >= busyTurns {
		e.mute(true)
	}
	return e.err
}

// tryWait reports whether the wait is over. If not, the goroutine parks until
// the bell rings, and tries again.
//
// Unmuting does not always ring for what happened while the bell was muted, so
// it must come before the last look and before the wake.
func (e *epoll) tryWait(uintptr) bool {
	if e.yielding {
		// Unlike runtime.Gosched, a moment's sleep makes the runtime look at the
		// sockets that other goroutines are waiting for.
		e.yielding = false
		e.mute(false)
		e.wake()
	} else {
		if e.poll(); e.ready == 0 && e.timeout > 0 && e.muted {
			e.mute(false)
			e.poll()
		}
		if e.ready > 0 || e.timeout <= 0 {
			return true
		}
		e.setAlarm()
	}
	e.awake = 0
	return e.err != nil
}

func (e *epoll) poll() {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(e.fd), uintptr(unsafe.Pointer(&e.events[0])), maxEvents, 0, 0, 0)
	if errno != 0 {
		n = 0
		if errno != unix.EINTR {
			e.fail("epoll_pwait", errno)
		}
	}
	e.ready = int(n)
}

// setAlarm leaves an alarm that is due sooner as it is: one needless turn costs
// less than setting it on every sleep. An alarm that has just become due is
// set again, as its event may have been taken already.
func (e *epoll) setAlarm() {
	now, timeout := e.now(), min(e.timeout, maxSleep)
	if now < e.alarmAt && e.alarmAt <= now+timeout+alarmSlack {
		return
	}
	e.alarmAt = now + timeout
	e.fail("timerfd_settime", unix.TimerfdSettime(e.alarmFD, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(timeout))}, nil))
}

func (e *epoll) mute(muted bool) {
	if e.muted == muted {
		return
	}
	e.muted = muted
	var event unix.EpollEvent
	if !muted {
		event.Events = unix.EPOLLIN
	}
	e.fail("epoll_ctl", unix.EpollCtl(e.bellFD, unix.EPOLL_CTL_MOD, e.fd, &event))
}

func (e *epoll) fail(call string, err error) {
	if err != nil {
		e.err = os.NewSyscallError(call, err)
	}
}

// transfer reads or writes a non-blocking socket without telling the scheduler.
func transfer(call uintptr, fd int32, p []byte) (int, syscall.Errno) {
	for {
		n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}
