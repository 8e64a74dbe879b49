package neutral

import "fmt"

// Unfit says that a target cannot take a request without changing its meaning.
type Unfit struct {
	// Reason names what stands in the way. It never quotes a prompt.
	Reason string
}

// Unfitf returns an *Unfit.
func Unfitf(format string, args ...any) error { return &Unfit{fmt.Sprintf(format, args...)} }

func (u *Unfit) Error() string { return "cannot take " + u.Reason }
