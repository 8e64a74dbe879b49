package gateway

import "context"

// Card is the former name of Registration.
//
//go:fix inline
type Card = Registration

// Directory is the former name of Registry.
//
//go:fix inline
type Directory = Registry

// Answers is the former name of IsRunning.
//
//go:fix inline
func Answers(ctx context.Context, gatewayURL string) bool { return IsRunning(ctx, gatewayURL) }
