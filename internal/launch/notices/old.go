// Package notices has moved into package launch.
package notices

import "github.com/weir/weir/internal/launch"

// Command is the former name of launch.NoticesCommand.
//
//go:fix inline
const Command = launch.NoticesCommand

// Box is the former name of launch.Notices.
//
//go:fix inline
type Box = launch.Notices
