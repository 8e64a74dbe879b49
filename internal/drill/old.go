package drill

// ScratchIn is the former name of ScratchRedisURL.
//
//go:fix inline
func ScratchIn(rawURL string) (string, error) { return ScratchRedisURL(rawURL) }
