package config

// The former names, which chains.go still uses.
type (
	place       = location
	form[T any] = syntax[T]
	then        = withFinish
)
