// Package scan forwards to rawjson.
package scan

import "github.com/weir/weir/internal/rawjson"

// Valid is rawjson.Valid.
//
//go:fix inline
func Valid(data []byte) bool { return rawjson.Valid(data) }

// Object is rawjson.Members.
//
//go:fix inline
func Object(data []byte, member func(key, value []byte)) bool { return rawjson.Members(data, member) }
