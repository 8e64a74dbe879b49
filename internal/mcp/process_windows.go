package mcp

import (
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// processGroup is a server's process and all of its descendants. It is a job object,
// whose processes Windows kills when its handle closes, however weir dies.
type processGroup struct {
	job  windows.Handle
	once sync.Once
}

// startGroup starts cmd in a new group.
func startGroup(cmd *exec.Cmd) (*processGroup, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &processGroup{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		err = g.assign(cmd)
	}
	if err != nil {
		g.kill()
		return nil, err
	}
	return g, nil
}

// assign puts cmd's process in the job, and kills the process if that fails.
func (g *processGroup) assign(cmd *exec.Cmd) error {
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
func (g *processGroup) terminate() { g.kill() }

func (g *processGroup) kill() { g.once.Do(func() { _ = windows.CloseHandle(g.job) }) }
