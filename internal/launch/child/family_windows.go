package child

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

// On Windows a family is a job object. This process joins it, and so does every process
// that it starts from then on, its successor included.

// inOwnJob is false in a process that could not join its job, and so may be in somebody
// else's. A successor starts only if it was true in the process before.
var inOwnJob = true

func (Family) join() {
	job, err := windows.CreateJobObject(nil, nil)
	if err == nil {
		// Without this, a program that asks to leave its job could not be started.
		var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
		limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
		_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	}
	inOwnJob = err == nil && windows.AssignProcessToJobObject(job, windows.CurrentProcess()) == nil
}

// IsAlive reports whether any member of the family is running.
func (Family) IsAlive() bool {
	// This is JOBOBJECT_BASIC_PROCESS_ID_LIST. A null handle means the caller's job.
	var list struct {
		assigned, listed uint32
		ids              [64]uintptr
	}
	err := windows.QueryInformationJobObject(0, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&list)), uint32(unsafe.Sizeof(list)), nil)
	return inOwnJob && (err == windows.ERROR_MORE_DATA ||
		slices.ContainsFunc(list.ids[:list.listed], func(id uintptr) bool { return id != uintptr(os.Getpid()) }))
}
