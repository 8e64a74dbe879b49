package child

// Ending is the former name of Exit.
//
//go:fix inline
type Ending = Exit

// Repeat is the former name of Reraise.
//
//go:fix inline
func (e Exit) Repeat() { e.Reraise() }
