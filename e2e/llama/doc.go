// Package llama tests weir with a real local model server as a fallback: the
// llama-server on PATH, running shared/reference/tiny-model.gguf from beside the
// repository's root. That model answers gibberish, in the real wire format.
package llama
