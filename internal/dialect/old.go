package dialect

import (
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

// JSON is rawjson.Marshal.
//
//go:fix inline
func JSON(v any) []byte { return rawjson.Marshal(v) }

// Filled is rawjson.NonEmpty.
//
//go:fix inline
func Filled(v gjson.Result) bool { return rawjson.NonEmpty(v) }
