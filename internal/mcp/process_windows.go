package mcp

import (
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a server's process and all of its descendants: a job, which the
// system ends when its handle closes, however weir dies.
type group struct {
	job  windows.Handle
	once sync.Once
}

// startGroup starts cmd in a new group.
func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		err = g.adopt(cmd)
	}
	if err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

// adopt puts cmd's process in the job, or ends it.
func (g *group) adopt(cmd *exec.Cmd) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(cmd.Process.Pid))
	if err == nil {
		err = windows.AssignProcessToJobObject(g.job, process)
		_ = windows.CloseHandle(process) // it was only just opened
	}
	if err != nil {
		_ = cmd.Process.Kill() // fails only if it has ended
		_ = cmd.Wait()
	}
	return err
}

// terminate kills, since Windows has no gentler way.
func (g *group) terminate() { g.kill() }

func (g *group) kill() { g.once.Do(func() { _ = windows.CloseHandle(g.job) }) }
